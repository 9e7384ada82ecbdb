#include <mailroom/dead_letters.hpp>

#include "messaging/compression.hpp"
#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/delivery.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom {
namespace {

using stored_messages = std::vector<transports::stored_message>;

bool matches(const message& letter, const dead_letter_filter& filter) {
  return (filter.id.empty() || letter.id() == filter.id) &&
         (filter.group.empty() || letter.header(group_header) == filter.group);
}

/// One that does not decompress is shown with its bytes as stored, and an error that says so.
message as_shown(const message& letter, std::size_t largest_payload) {
  if (!detail::is_compressed(letter))
    return letter;
  try {
    return detail::decompress(letter, largest_payload);
  } catch (const reject& cause) {
    auto headers = letter.headers();
    if (auto& why = headers[std::string{error_header}]; why != cause.what())
      why += fmt::format("{}{}", why.empty() ? "" : "; ", cause.what());
    return detail::unmarked(letter, letter.payload(), std::move(headers));
  }
}

message as_replay(const message& letter, message_builder& origin) {
  auto headers = letter.headers();
  for (const auto name : {error_header, origin_header, group_header})
    headers.erase(std::string{name});
  return origin.build({.id = letter.id(),
                       .key = letter.key(),
                       .payload = letter.payload(),
                       .headers = &headers,
                       .priority = letter.priority(),
                       .only_group = letter.header(group_header).value_or("")});
}

std::size_t remove(detail::runtime& owner, const std::string& destination,
                   const stored_messages& letters) {
  std::vector<std::int64_t> positions;
  positions.reserve(letters.size());
  for (const auto& next : letters)
    positions.push_back(next.position);
  owner.admin.call([&](transports::connection& broker) { broker.remove(destination, positions); });
  return positions.size();
}

/// Has a queue show again what was browsed and left, however the walk ends.
class browsing {
public:
  browsing(detail::runtime& owner, const std::string& destination)
      : owner_{owner}, destination_{destination} {}
  browsing(const browsing&) = delete;
  browsing& operator=(const browsing&) = delete;

  ~browsing() {
    try {
      owner_.admin.call([&](transports::connection& broker) { broker.end_browse(destination_); });
    } catch (const std::exception&) {
      // They come back by themselves, with the end of the link or of their lease.
    }
  }

private:
  detail::runtime& owner_;
  const std::string& destination_;
};

} // namespace

dead_letters::dead_letters(std::shared_ptr<detail::runtime> runtime, std::string origin)
    : runtime_{std::move(runtime)}, origin_{std::move(origin)},
      destination_{dead_letters_of(origin_)} {}

template <class Visit>
void dead_letters::for_each_page(const dead_letter_filter& filter, Visit visit) const {
  // Fixed by the first page, or a replay that fails again at once would never end.
  std::optional<std::int64_t> end;
  std::optional<browsing> walk;
  for (std::int64_t from = 0; !end || from < *end;) {
    transports::page page;
    runtime_->admin.call(
        [&](transports::connection& broker) { page = broker.browse(destination_, from); });
    if (page.messages.empty())
      return;
    if (!walk)
      walk.emplace(*runtime_, destination_);
    end = end.value_or(page.end);
    from = page.messages.back().position + 1;
    std::erase_if(page.messages, [&](const transports::stored_message& next) {
      return next.position >= *end || !matches(next.body, filter) ||
             (filter.only && !filter.only(as_shown(next.body, runtime_->checks.payload_size())));
    });
    if (!page.messages.empty())
      visit(page.messages);
  }
}

void dead_letters::for_each(const dead_letter_filter& filter,
                            const std::function<void(const message&)>& visit) const {
  for_each_page(filter, [&](const stored_messages& letters) {
    for (const auto& next : letters)
      visit(as_shown(next.body, runtime_->checks.payload_size()));
  });
}

std::vector<message> dead_letters::list(const dead_letter_filter& filter) const {
  std::vector<message> all;
  for_each(filter, [&](const message& letter) { all.push_back(letter); });
  return all;
}

std::size_t dead_letters::replay(const dead_letter_filter& filter, const progress& report) const {
  detail::open_transaction::refuse_inside(*runtime_, "replay");
  std::size_t replayed = 0;
  std::size_t left = 0;
  std::string why;
  for_each_page(filter, [&](stored_messages& letters) {
    transports::publication replays{origin_, {}};
    message_builder builder{origin_};
    for (const auto& next : letters)
      replays.messages.push_back(as_replay(next.body, builder));

    // Publish first: a crash between the two steps repeats a message, and the other order loses it.
    std::vector<transports::refusal> refused;
    runtime_->admin.call([&](transports::connection& broker) {
      const auto* const one = &replays;
      refused = broker.publish({&one, 1});
    });
    constexpr std::int64_t stays = -1;
    for (const auto& next : refused) {
      letters[next.message].position = stays;
      why = next.why;
    }
    left += std::erase_if(letters, [](const auto& next) { return next.position == stays; });
    replayed += remove(*runtime_, destination_, letters);
    if (report)
      report(replayed);
  });
  if (left > 0)
    throw error{fmt::format("replayed {} dead letters and left {}: {}", replayed, left, why)};
  return replayed;
}

std::size_t dead_letters::purge(const dead_letter_filter& filter, const progress& report) const {
  detail::open_transaction::refuse_inside(*runtime_, "purge");
  std::size_t purged = 0;
  for_each_page(filter, [&](const stored_messages& letters) {
    purged += remove(*runtime_, destination_, letters);
    if (report)
      report(purged);
  });
  return purged;
}

} // namespace mailroom
