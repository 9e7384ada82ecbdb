#include "transport/publish.hpp"

#include "transport/entry.hpp"

#include <mailroom/error.hpp>

#include <algorithm>
#include <bit>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t messages_a_script = 1000;
// Up to this size, the longest read that a script allows is harmless.
constexpr std::size_t small_message = 8 * 1024;

struct outgoing {
  std::size_t publication;
  std::size_t index;
  const message* body;
};

/// One request's worth of a destination's messages.
struct parcel {
  const std::string* destination;
  std::span<const outgoing> messages;
  bool by_script;
  std::size_t request;
};

/// Redis cannot bound a read in bytes, so readers are told that large entries lie ahead.
void announce_size(const parcel& next, std::vector<request>& requests) {
  std::size_t largest = 0;
  for (const auto& each : next.messages)
    largest = std::max(largest, each.body->packed().size());
  // A reply channel may be gone, and a note would stay behind.
  if (largest <= small_message || is_reply_channel(*next.destination))
    return;
  auto& note = requests.emplace_back(layout::key(*next.destination, "sizes"));
  const auto until = wall_now() + 10s; // The server's clock may be ahead.
  note.command({"ZADD", note.keep(note.key()), "GT"})
      .add_number(until.time_since_epoch().count())
      .add_number(static_cast<std::int64_t>(std::bit_ceil(largest)));
}

request request_for(const parcel& next, const layout& names) {
  auto made = next.by_script ? names.publishing(*next.destination) : request{*next.destination};
  made.is_durable = true;
  if (next.by_script)
    made.add_number(std::ssize(next.messages));
  std::vector<std::string_view> fields;
  for (const auto& each : next.messages) {
    const auto& body = *each.body;
    fields.clear();
    append_fields(fields, body, made);
    if (next.by_script)
      made.add_number(body.priority())
          .add_number(body.due_at().value_or(timestamp{}).time_since_epoch().count())
          .add(body.only_group())
          .add_number(std::ssize(fields));
    else
      made.command({"XADD", *next.destination, "*"});
    for (const auto field : fields)
      made.add(field);
  }
  if (!next.by_script)
    made.command({"PUBLISH", made.keep(names.channel(*next.destination)), ""});
  return made;
}

/// Takes the next parcel off a destination's messages. Only special ones and replies need a script.
parcel take_parcel(const std::string& destination, std::span<const outgoing>& left) {
  const auto special =
      std::ranges::find_if(left, [](const outgoing& each) { return each.body->is_special(); });
  const auto ordinary = static_cast<std::size_t>(special - left.begin());
  const bool by_script =
      ordinary < std::min(left.size(), messages_a_script) || is_reply_channel(destination);
  const auto taken = left.first(by_script ? std::min(left.size(), messages_a_script) : ordinary);
  left = left.subspan(taken.size());
  return {&destination, taken, by_script, 0};
}

} // namespace

std::vector<transports::refusal> publish(client& server, const layout& names, registry& known,
                                         refusal_memory& full,
                                         std::span<const transports::publication* const> batch) {
  if (batch.empty()) {
    // Redis turns the script away for what it could write, though it is given nothing.
    if (const auto destination = full.get(); !destination.empty())
      server.run(names.publishing(destination).add("0"));
    full.set({});
    return {};
  }

  std::map<std::string, std::vector<outgoing>> gathered;
  for (std::size_t outer = 0; outer < batch.size(); ++outer) {
    auto& list = gathered[batch[outer]->destination];
    for (std::size_t inner = 0; inner < batch[outer]->messages.size(); ++inner)
      list.push_back({outer, inner, &batch[outer]->messages[inner]});
  }
  std::map<std::string, std::span<const outgoing>> unsent{gathered.begin(), gathered.end()};

  std::vector<transports::refusal> refused;
  std::set<std::string> troubled;
  std::string trouble;
  // One parcel of a destination at a time, or one that is redirected could be overtaken.
  for (;;) {
    std::vector<request> requests;
    std::vector<parcel> parcels;
    for (auto& [destination, left] : unsent) {
      if (left.empty())
        continue;
      auto& next = parcels.emplace_back(take_parcel(destination, left));
      announce_size(next, requests);
      next.request = requests.size();
      requests.push_back(request_for(next, names));
      // Afterwards, so that one who strikes it off meanwhile either sees the entry or comes first.
      if (!is_reply_channel(destination))
        known.enrol(destination, requests);
    }
    if (parcels.empty())
      break;

    std::vector<replies> answers;
    try {
      answers = server.run(requests);
    } catch (const needs_repair&) {
      full.set(*parcels.front().destination);
      throw;
    }
    for (const auto& sent : parcels) {
      const auto& results = answers[sent.request].each;
      for (std::size_t index = 0; index < sent.messages.size(); ++index) {
        if (const auto& result = results[sent.by_script ? 0 : index]; result.failed()) {
          if (troubled.insert(*sent.destination).second && !is_damage(result))
            full.set(*sent.destination);
          trouble = trouble_with(*sent.destination, result, server);
          refused.push_back(
              {sent.messages[index].publication, sent.messages[index].index, trouble});
        }
      }
      for (const auto& place : results.front().items) {
        const auto& each = sent.messages[static_cast<std::size_t>(place.number)];
        refused.push_back(transports::missing_group(each.publication, each.index, *each.body));
      }
    }
  }
  if (!troubled.empty() && troubled.size() == gathered.size())
    throw needs_repair{trouble};
  return refused;
}

} // namespace mailroom::redis
