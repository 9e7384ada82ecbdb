#include "transport/inspect.hpp"

#include "transport/entry.hpp"
#include "transport/registry.hpp"

#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::redis {
namespace {

constexpr int sequence_bits = 21;
constexpr std::uint64_t sequences = 1ULL << sequence_bits;
constexpr std::size_t ids_a_script = 1000;

std::int64_t position_of(std::string_view text, std::string_view destination) {
  const auto id = entry_id::parse(text);
  if (id.sequence >= sequences || id.time >= (1ULL << (63 - sequence_bits)) - 1)
    throw needs_repair{fmt::format("the entry {} of '{}' has an id too large to list; let Redis "
                                   "choose the ids, and remove that entry with XDEL",
                                   text, destination)};
  return static_cast<std::int64_t>(id.time << sequence_bits | id.sequence);
}

std::string id_at(std::int64_t position) {
  const auto bits = static_cast<std::uint64_t>(position);
  return entry_id{bits >> sequence_bits, bits % sequences}.padded();
}

/// As for the destination of another service on the same server. Not for a forbidden command.
bool forbids_key(const reply& answer) {
  return answer.code() == "NOPERM" && answer.text.find("to access") != std::string_view::npos;
}

std::set<std::string> all_destinations(client& server) {
  std::set<std::string> names;
  const auto key = layout::registry();
  std::string cursor = "0";
  do {
    const auto answer =
        registry::read(server, request{key}.command({"SSCAN", key, cursor, "COUNT", "1000"}));
    cursor = answer.each[0][0].text;
    for (const auto& name : answer.each[0][1].items)
      if (!is_reply_channel(name.text))
        names.emplace(name.text);
  } while (cursor != "0");
  return names;
}

/// Adds the sizes of some ranges to a figure. Empty if they are not counted by `limit`.
std::optional<std::int64_t> with_ranges(std::int64_t figure, const reply& ranges, client& server,
                                        const layout& names, const std::string& destination,
                                        instant limit) {
  for (const auto& range : ranges.items) {
    for (std::string after{range[0].text}; !after.empty();) {
      if (steady_now() > limit)
        return std::nullopt;
      const auto part = server.run(names.calling(destination, "count").add({after, range[1].text}));
      figure += part.each[0][0].number;
      after = part.each[0][1].text;
    }
  }
  return figure;
}

} // namespace

transports::page browse(client& server, const layout& names, std::string_view destination,
                        std::int64_t from) {
  const auto answer = server.run(names.calling(destination, "browse").add(id_at(from)));
  transports::page page{.end = position_of(answer.each[0][1].text, destination) + 1};
  message_builder builder{std::string{destination}};
  for (const auto& entry : answer.each[0][0].items)
    page.messages.push_back({position_of(entry[0].text, destination), read_entry(entry, builder)});
  return page;
}

void remove(client& server, const layout& names, std::string_view destination,
            std::span<const std::int64_t> positions) {
  while (!positions.empty()) {
    const auto part = positions.first(std::min(positions.size(), ids_a_script));
    positions = positions.subspan(part.size());
    auto removal = names.calling(destination, "remove");
    removal.add_number(std::ssize(part));
    for (const auto position : part)
      removal.add(removal.keep(id_at(position)));
    server.run(removal);
  }
}

std::vector<destination_status> inspect(client& server, const layout& names,
                                        std::string_view only) {
  const auto counting_limit = steady_now() + (server.deadline() - steady_now()) / 2;
  std::vector<request> requests;
  for (const auto& name : only.empty() ? all_destinations(server) : std::set{std::string{only}})
    requests.push_back(names.calling(name, "inspect"));
  const auto answers = server.run(requests);

  std::vector<destination_status> all;
  for (std::size_t index = 0; index < requests.size(); ++index) {
    const auto& name = requests[index].key();
    const auto& found = answers[index].each[0];
    if (only.empty() && forbids_key(found))
      continue;
    // Its figures are unknown until a listener has repaired it.
    if (is_damage(found)) {
      all.push_back({name});
      continue;
    }
    if (checked(found, server.holder_of(name)).is_nil())
      continue;
    auto& groups = all.emplace_back(destination_status{name, found[0].number}).groups;
    for (const auto& group : found[1].items) {
      const auto completed = [&](const reply& figure, const reply& ranges) {
        return with_ranges(figure.number, ranges, server, names, name, counting_limit);
      };
      const auto in_flight = completed(group[2], group[7]);
      groups.push_back({std::string{group[0].text}, completed(group[1], group[6]), in_flight,
                        group[3].number, duration{group[4].number}, group[5].number});
    }
    std::ranges::sort(groups, {}, &group_status::name);
  }
  return all;
}

} // namespace mailroom::redis
