#include "fleet/noticeboard.hpp"

#include "fleet/quiet_link.hpp"
#include "fleet/records.hpp"
#include "state/names.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/kv.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;
using transports::connection;

/// A notice that no longer stands is kept, so that it outranks any old copy of the one before.
constexpr std::size_t most_withdrawn = 200;

void prune(notices& board) {
  std::erase_if(board, [now = wall_now()](const auto& next) { return has_lapsed(next, now); });
  std::multimap<timestamp, std::string, std::greater<>> withdrawn;
  for (const auto& [subject, posted] : board)
    if (!posted.stands)
      withdrawn.emplace(posted.time, subject);
  std::size_t rank = 0;
  for (const auto& [time, subject] : withdrawn)
    if (++rank > most_withdrawn)
      board.erase(subject);
}

/// The new notice wins, whatever the clocks of the two hosts say.
void amend(notices& board, const std::string& subject, notice posted) {
  if (const auto old = board.find(subject); old != board.end())
    posted.time = std::max(posted.time, old->second.time + 1ms);
  board.insert_or_assign(subject, posted);
  prune(board);
}

void merge_into(notices& board, const notices& other) {
  for (const auto& [subject, posted] : other)
    if (auto& kept = board.try_emplace(subject, posted).first->second;
        std::pair{kept.time, kept.stands} < std::pair{posted.time, posted.stands})
      kept = posted;
}

/// One entry of the broker's own store, outside every application's namespace.
class stored_board final : public noticeboard {
public:
  explicit stored_board(transports::kv_store& store)
      : link_{[&store](instant deadline) { return store.open_kv(deadline); }} {}

  notices read(instant deadline) override {
    const auto found = run({.action = transports::kv_action::read}, deadline).found;
    if (auto board = found ? notices_in(*found) : notices{})
      return std::move(*board);
    throw needs_repair{"the list of paused groups is damaged; pause or resume a group to start it "
                       "anew"};
  }

  void post(const std::string& subject, notice posted, instant deadline) override {
    std::optional<std::string> found;
    for (bool applied = false; !applied;) {
      if (steady_now() > deadline)
        throw unavailable{"others keep changing the list of paused groups; try again"};
      auto board = (found ? notices_in(*found) : std::nullopt).value_or(notices{});
      amend(board, subject, posted);
      auto result = run({.action = transports::kv_action::write,
                         .value = record_of(board),
                         .conditional = true,
                         .expected = found,
                         .durable = true},
                        deadline);
      applied = result.applied;
      found = std::move(result.found);
    }
  }

private:
  transports::kv_operation run(transports::kv_operation wanted, instant deadline) {
    wanted.space = "mailroom/fleet/all";
    wanted.key = "notices";
    return link_.use(deadline, [&](transports::kv_link& store) {
      auto tried = wanted;
      store.run({&tried, 1});
      return tried;
    });
  }

  quiet_link<transports::kv_link> link_;
};

/// Messages that nobody consumes, each a copy of the whole board. A writer adds one and removes
/// those that it has merged. A queue hides a message from others while it shows it, so a reader
/// forgets nothing for not seeing it.
class browsed_board final : public noticeboard {
public:
  browsed_board(transports::transport& broker, bool tended)
      : link_{quiet_link_to(broker)}, is_log_{broker.capabilities().late_groups}, tended_{tended} {}

  notices read(instant deadline) override {
    link_.use(deadline, [&](connection& broker) {
      const auto seen = gather(broker, is_log_ ? read_to_ : 0, deadline);
      // A copy is always left in a queue, so that seeing none means that another has it. The
      // first reading writes nothing, since listeners wait for it.
      if (tended_ && !is_log_ && has_read_ && (seen.positions.size() != 1 || seen.board != known_))
        rewrite(broker, seen);
      broker.end_browse(fleet_destination);
    });
    has_read_ = true;
    return known_;
  }

  void post(const std::string& subject, notice posted, instant deadline) override {
    const auto before = known_;
    try {
      link_.use(deadline, [&](connection& broker) {
        const auto seen = gather(broker, 0, deadline);
        amend(known_, subject, posted);
        rewrite(broker, seen);
        broker.end_browse(fleet_destination);
      });
    } catch (const error&) {
      known_ = before;
      throw;
    }
  }

private:
  struct copies {
    notices board;
    std::vector<std::int64_t> positions;
  };

  copies gather(connection& broker, std::int64_t from, instant deadline) {
    constexpr backoff pauses{.first = 5ms, .most = 150ms, .jitter = 0.9};
    constexpr int most_tries = 12;
    auto seen = walk(broker, from);
    if (!is_log_ && seen.positions.empty() && !broker.inspect(fleet_destination).empty()) {
      for (int tries = 1; seen.positions.empty() && tries < most_tries; ++tries) {
        std::this_thread::sleep_until(std::min(deadline, steady_now() + pauses.after(tries)));
        seen = walk(broker, from);
      }
    }
    merge_into(known_, seen.board);
    prune(known_);
    prune(seen.board);
    return seen;
  }

  copies walk(connection& broker, std::int64_t from) {
    copies seen;
    auto page = broker.browse(fleet_destination, from);
    // The log has been made anew.
    if (page.end < from)
      page = broker.browse(fleet_destination, 0);
    const auto end = page.end;
    for (; !page.messages.empty();
         page = broker.browse(fleet_destination, page.messages.back().position + 1)) {
      for (const auto& [position, body] : page.messages) {
        merge_into(seen.board, notices_in(body.payload()).value_or(notices{}));
        seen.positions.push_back(position);
      }
    }
    read_to_ = end;
    return seen;
  }

  void rewrite(connection& broker, const copies& merged) {
    publish_one(broker, message_builder{std::string{fleet_destination}}.build(
                            {.id = random_token(8), .payload = record_of(known_)}));
    if (!merged.positions.empty())
      broker.remove(fleet_destination, merged.positions);
  }

  quiet_link<connection> link_;
  const bool is_log_; // Its positions last, and browsing hides nothing.
  const bool tended_;
  bool has_read_ = false;
  notices known_;
  std::int64_t read_to_ = 0;
};

/// For a service that hides what it has shown for a long time, and drops what is old. A notice is
/// the name of a group to which nothing is ever sent, since groups last and can be listed.
class named_board final : public noticeboard {
public:
  named_board(transports::transport& broker, bool tended)
      : link_{quiet_link_to(broker)}, tended_{tended} {}

  duration pace() const override { return 5s; }

  notices read(instant deadline) override {
    notices board;
    for (const auto& [name, posted] : list(deadline)) {
      merge_into(board, {posted});
      if (tended_ && has_lapsed(posted, wall_now() - grace_))
        try_to_forget(name, deadline);
    }
    return board;
  }

  void post(const std::string& subject, notice posted, instant deadline) override {
    // The time makes each name new, since a forgotten one may not come back at once.
    const transports::group_spec added{
        std::string{fleet_destination},
        fmt::format("{}{}:{}", version, posted.time.time_since_epoch().count(), subject)};
    if (posted.stands && added.name.size() > longest_name)
      throw usage_error{fmt::format("on this back end the names of a paused group and its "
                                    "destination must be {} characters shorter",
                                    added.name.size() - longest_name)};
    if (posted.stands)
      link_.use(deadline, [&](connection& broker) { broker.declare({&added, 1}); });
    for (const auto& old : list(deadline)) {
      const auto& [old_subject, old_notice] = old.second;
      // Two that post at once must not take down each other's.
      if (old_subject == subject && (!posted.stands || old_notice.time < posted.time))
        forget(old.first, deadline);
    }
  }

private:
  static constexpr std::string_view version = "v1:";
  static constexpr std::size_t longest_name = 255;

  /// By the name of the group.
  std::map<std::string, notices::value_type> list(instant deadline) {
    std::map<std::string, notices::value_type> found;
    for (const auto& destination : link_.use(
             deadline, [](connection& broker) { return broker.inspect(fleet_destination); })) {
      for (const auto& group : destination.groups) {
        if (!group.name.starts_with(version))
          continue;
        std::int64_t time = 0;
        const char* const end = group.name.data() + group.name.size();
        const auto [rest, problem] = std::from_chars(group.name.data() + version.size(), end, time);
        if (problem == std::errc{} && rest != end)
          found.try_emplace(group.name, std::string{rest + 1, end},
                            notice{timestamp{duration{time}}});
      }
    }
    return found;
  }

  void forget(const std::string& name, instant deadline) {
    link_.use(deadline, [&](connection& broker) { broker.forget(fleet_destination, name); });
  }

  void try_to_forget(const std::string& name, instant deadline) {
    try {
      forget(name, deadline);
    } catch (const error& cause) {
      log::debug(cause.what());
      grace_ *= 2; // It may be for an app with more rights.
    }
  }

  quiet_link<connection> link_;
  const bool tended_;
  // Each app's is another, so that the first to clear up is alone.
  duration grace_ = backoff{.first = 2min, .most = 2min, .jitter = 0.9}.after(1);
};

} // namespace

void publish_one(transports::connection& broker, const message& sent) {
  const transports::publication one{sent.destination(), {sent}};
  if (const auto refused = broker.publish(std::array{&one}); !refused.empty())
    throw needs_repair{refused.front().why};
}

std::unique_ptr<noticeboard> open_noticeboard(transports::transport& broker, bool tended) {
  if (auto* const store = broker.kv())
    return std::make_unique<stored_board>(*store);
  if (broker.capabilities().timed_leases)
    return std::make_unique<named_board>(broker, tended);
  return std::make_unique<browsed_board>(broker, tended);
}

} // namespace mailroom::detail
