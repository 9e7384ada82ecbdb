#include <mailroom/dead_letters.hpp>

#include "messaging/compression.hpp"
#include "messaging/dead_letter_walk.hpp"
#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/delivery.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

namespace mailroom {
namespace {

using detail::as_shown;
using detail::dead_letter_walk;
using detail::stored_messages;

bool matches(const message& letter, const dead_letter_filter& filter) {
  return (filter.id.empty() || letter.id() == filter.id) &&
         (filter.group.empty() || letter.header(group_header) == filter.group);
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

} // namespace

namespace detail {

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

dead_letter_walk::dead_letter_walk(caller call, std::string origin, std::string destination,
                                   std::int64_t from)
    : call_{std::move(call)}, origin_{std::move(origin)}, destination_{std::move(destination)},
      from_{from} {}

dead_letter_walk::~dead_letter_walk() {
  try {
    if (end_)
      call_([&](transports::connection& broker) { broker.end_browse(destination_); });
  } catch (const std::exception&) {
    // They come back by themselves, with the end of the link or of their lease.
  }
}

stored_messages dead_letter_walk::next_page() {
  if (end_ && from_ >= *end_)
    return {};
  transports::page page;
  call_([&](transports::connection& broker) { page = broker.browse(destination_, from_); });
  if (page.messages.empty())
    return {};
  // Fixed by the first page, or a replay that fails again at once would never end.
  const auto end = *(end_ = end_.value_or(page.end));
  from_ = page.messages.back().position + 1;
  std::erase_if(page.messages, [end](const auto& next) { return next.position >= end; });
  return std::move(page.messages);
}

void dead_letter_walk::purge(const stored_messages& letters) {
  std::vector<std::int64_t> positions;
  positions.reserve(letters.size());
  for (const auto& next : letters)
    positions.push_back(next.position);
  call_([&](transports::connection& broker) { broker.remove(destination_, positions); });
  removed_ += positions.size();
}

void dead_letter_walk::replay(stored_messages letters) {
  transports::publication replays{origin_, {}};
  message_builder builder{origin_};
  for (const auto& next : letters)
    replays.messages.push_back(as_replay(next.body, builder));

  // Publish first: a crash between the two steps repeats a message, and the other order loses it.
  std::vector<transports::refusal> refused;
  call_([&](transports::connection& broker) {
    const auto* const one = &replays;
    refused = broker.publish({&one, 1});
  });
  constexpr std::int64_t stays = -1;
  for (const auto& next : refused) {
    letters[next.message].position = stays;
    why_left_ = next.why;
  }
  left_ += std::erase_if(letters, [](const auto& next) { return next.position == stays; });
  purge(letters);
}

void dead_letter_walk::require_none_left() const {
  if (left_ > 0)
    throw error{
        fmt::format("replayed {} dead letters and left {}: {}", removed_, left_, why_left_)};
}

} // namespace detail

dead_letters::dead_letters(std::shared_ptr<detail::runtime> runtime, std::string origin)
    : runtime_{std::move(runtime)}, origin_{std::move(origin)},
      destination_{dead_letters_of(origin_)} {}

template <class Visit>
void dead_letters::for_each_page(const dead_letter_filter& filter, Visit visit) const {
  dead_letter_walk walk{[this](const auto& work) { runtime_->admin.call(work); }, origin_,
                        destination_};
  for (auto page = walk.next_page(); !page.empty(); page = walk.next_page()) {
    std::erase_if(page, [&](const transports::stored_message& next) {
      return !matches(next.body, filter) ||
             (filter.only && !filter.only(as_shown(next.body, runtime_->checks.payload_size())));
    });
    if (!page.empty())
      visit(walk, page);
  }
  walk.require_none_left();
}

void dead_letters::for_each(const dead_letter_filter& filter,
                            const std::function<void(const message&)>& visit) const {
  for_each_page(filter, [&](dead_letter_walk&, const stored_messages& letters) {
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
  for_each_page(filter, [&](dead_letter_walk& walk, stored_messages& letters) {
    walk.replay(std::move(letters));
    replayed = walk.removed();
    if (report)
      report(replayed);
  });
  return replayed;
}

std::size_t dead_letters::purge(const dead_letter_filter& filter, const progress& report) const {
  detail::open_transaction::refuse_inside(*runtime_, "purge");
  std::size_t purged = 0;
  for_each_page(filter, [&](dead_letter_walk& walk, const stored_messages& letters) {
    walk.purge(letters);
    purged = walk.removed();
    if (report)
      report(purged);
  });
  return purged;
}

} // namespace mailroom
