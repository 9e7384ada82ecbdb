#include "cloud/browser.hpp"
#include "cloud/feed.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace mailroom::cloud {
namespace {

using namespace std::chrono_literals;
using transports::group_spec;

/// A connection's waker, for polls that may outlive the connection.
class bell {
public:
  void connect(transports::waker wake) {
    const std::lock_guard lock{mutex_};
    wake_ = std::move(wake);
  }

  void ring(const std::string& destination) {
    const std::lock_guard lock{mutex_};
    if (wake_)
      wake_(destination);
  }

private:
  std::mutex mutex_;
  transports::waker wake_;
};

/// A feed, and the connection that served it last.
struct reader {
  std::mutex turn;
  std::shared_ptr<bell> relay = std::make_shared<bell>();
  std::unique_ptr<cloud::feed> feed;
  const bell* served_by = nullptr;
  std::int64_t edition = 0; // Of its placement.
};

/// What a transport's connections share, since a lease outlives the connection that took it.
class shared_state {
public:
  shared_state(std::unique_ptr<service> remote, const settings& from)
      : remote{std::move(remote)}, lease{transports::terms{from}.lease}, settings_{from} {}

  void declare(std::span<const group_spec> groups, instant by) {
    std::map<std::string, std::vector<group_spec>> destinations;
    for (const auto& next : groups) {
      // Temporary groups are declared far more often than a service has to hear of it.
      if (next.temporary && !is_older(next, upkeep_period(lease) / 5))
        continue;
      auto& others = destinations[next.destination];
      if (std::ranges::count(others, next.name, &group_spec::name) == 0)
        others.push_back(next);
    }
    for (const auto& [destination, members] : destinations) {
      const auto places = remote->declare(members, by);
      const std::lock_guard lock{mutex_};
      for (std::size_t index = 0; index < members.size(); ++index)
        placed_.insert_or_assign({destination, members[index].name},
                                 placed{places[index], ++editions_});
    }
  }

  void unplace(const std::string& destination, const std::string& group) {
    const std::lock_guard lock{mutex_};
    placed_.erase({destination, group});
  }

  /// Tells a feed where its group is, and declares the group if that is not known.
  void place(reader& one, instant by) {
    auto& feed = *one.feed;
    const auto& group = feed.group();
    if (one.edition != 0 && feed.needs_place())
      unplace(group.destination, group.name);
    for (;; declare({&group, 1}, by)) {
      const std::lock_guard lock{mutex_};
      if (const auto found = placed_.find({group.destination, group.name});
          found != placed_.end()) {
        if (one.edition != found->second.edition)
          feed.use(found->second.place);
        one.edition = found->second.edition;
        return;
      }
    }
  }

  std::shared_ptr<reader> reader_of(const std::shared_ptr<const transports::subscription>& wanted) {
    const std::lock_guard lock{mutex_};
    auto& known = readers_[wanted.get()];
    if (!known) {
      known = std::make_shared<reader>();
      known->feed = std::make_unique<feed>(
          *remote, wanted, settings_, ++editions_,
          [relay = known->relay, name = wanted->group.destination] { relay->ring(name); });
    }
    return known;
  }

  std::vector<std::shared_ptr<reader>> readers() {
    const std::lock_guard lock{mutex_};
    std::vector<std::shared_ptr<reader>> all;
    all.reserve(readers_.size());
    for (const auto& [wanted, next] : readers_)
      all.push_back(next);
    return all;
  }

  void retire(const std::shared_ptr<reader>& ended) {
    const std::lock_guard lock{mutex_};
    std::erase_if(readers_, [&](const auto& next) { return next.second == ended; });
  }

  /// One step of what can wait: another process may have forgotten a group, or died.
  void keep_house(const std::vector<group_spec>& read, instant by) {
    try {
      const auto period = upkeep_period(lease);
      for (const auto& group : read)
        if (!group.temporary && is_older(group, period, true))
          return declare({&group, 1}, by);
      if (steady_now() >= tidy_at_.load()) {
        tidy_at_ = steady_now() + period;
        remote->tidy(by);
      }
    } catch (const error& cause) {
      log::debug(fmt::format("upkeep is put off: {}", cause.what()));
    }
  }

  const std::unique_ptr<service> remote;
  const duration lease;

private:
  struct placed {
    placement place;
    std::int64_t edition;
    instant at = steady_now();
  };

  bool is_older(const group_spec& group, duration age, bool counts_as_checked = false) {
    const std::lock_guard lock{mutex_};
    const auto found = placed_.find({group.destination, group.name});
    if (found == placed_.end())
      return group.temporary;
    const bool older = steady_now() > found->second.at + age;
    if (older && counts_as_checked)
      found->second.at = steady_now();
    return older;
  }

  settings settings_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, placed> placed_;
  std::map<const transports::subscription*, std::shared_ptr<reader>> readers_;
  std::int64_t editions_ = 0;
  std::atomic<instant> tidy_at_{};
};

class cloud_connection final : public transports::connection {
public:
  cloud_connection(shared_state& state, instant deadline, transports::waker wake)
      : state_{state}, remote_{*state.remote}, by_{deadline} {
    remote_.gateway().check(deadline);
    bell_->connect(std::move(wake));
  }

  ~cloud_connection() override {
    bell_->connect({});
    for (auto& [destination, walk] : walks_)
      walk.end(steady_now() + 2s);
  }

  void set_deadline(instant deadline) override { by_ = deadline; }

  std::vector<transports::refusal>
  publish(std::span<const transports::publication* const> batch) override {
    by_destination sent;
    for (std::size_t publication = 0; publication < batch.size(); ++publication) {
      const auto& [destination, messages] = *batch[publication];
      for (std::size_t index = 0; index < messages.size(); ++index)
        sent[destination].push_back({&messages[index], publication, index});
    }
    auto refused = remote_.publish(sent, by_);
    const auto place = [](const auto& one) { return std::pair{one.publication, one.message}; };
    std::ranges::sort(refused, {}, place);
    refused.erase(std::ranges::unique(refused, {}, place).begin(), refused.end());
    return refused;
  }

  void declare(std::span<const group_spec> groups) override { state_.declare(groups, by_); }

  std::vector<transports::exchange_reply>
  exchange(std::span<const transports::exchange_request* const> batch) override {
    std::vector<std::shared_ptr<reader>> readers;
    std::vector<std::unique_lock<std::mutex>> turns;
    // Each listener has the whole time, or the requests of many would never end before one
    // deadline.
    const auto allowed = by_ - steady_now();
    for (const auto* const request : batch) {
      by_ = steady_now() + allowed;
      auto& one = *readers.emplace_back(state_.reader_of(request->subscription));
      turns.emplace_back(one.turn);
      if (std::exchange(one.served_by, bell_.get()) != bell_.get())
        one.relay->connect([to = bell_](const std::string& name) { to->ring(name); });
      if (request->fetch.messages > 0)
        state_.place(one, by_);
      one.feed->prepare(*request, by_);
    }
    // Only now, since a throw would lose the messages of every reply.
    std::vector<transports::exchange_reply> replies;
    replies.reserve(batch.size());
    for (std::size_t index = 0; index < batch.size(); ++index) {
      replies.push_back(readers[index]->feed->finish());
      if (batch[index]->notice == transports::notice::leave)
        state_.retire(readers[index]);
    }
    return replies;
  }

  transports::upkeep maintain() override {
    transports::upkeep result;
    std::vector<group_spec> read;
    const auto allowed = by_ - steady_now();
    for (const auto& one : state_.readers()) {
      by_ = steady_now() + allowed;
      const std::unique_lock turn{one->turn, std::try_to_lock};
      if (!turn) {
        transports::keep_sooner(result.next_due, 50ms);
        continue;
      }
      auto& feed = *one->feed;
      const bool is_orphan = feed.is_orphan();
      if (const auto due = feed.tend(by_))
        transports::keep_sooner(result.next_due, *due);
      if (is_orphan)
        state_.retire(one);
      else
        read.push_back(feed.group());
    }
    state_.keep_house(read, by_);
    return result;
  }

  bool forget(std::string_view destination, std::string_view group) override {
    const bool existed = remote_.forget(std::string{destination}, std::string{group}, by_);
    state_.unplace(std::string{destination}, std::string{group});
    for (const auto& one : state_.readers())
      one->relay->ring(std::string{destination});
    return existed;
  }

  transports::page browse(std::string_view destination, std::int64_t from) override {
    const std::string name{destination};
    if (from == 0) {
      end_browse(name);
      const auto queue = remote_.store_of(name, by_);
      if (!queue)
        return {};
      walks_.try_emplace(name, remote_, name, *queue);
    }
    auto page = walk_of(name).next_page(by_);
    if (from == 0 && page.messages.empty())
      end_browse(name);
    return page;
  }

  void end_browse(std::string_view destination) override {
    if (auto walk = walks_.extract(std::string{destination}))
      walk.mapped().end(by_);
  }

  void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
    walk_of(std::string{destination}).remove(positions, by_);
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    auto all = remote_.inspect(std::string{only}, by_);
    for (auto& next : all)
      std::ranges::sort(next.groups, {}, &group_status::name);
    return all;
  }

private:
  browser& walk_of(const std::string& destination) {
    const auto found = walks_.find(destination);
    if (found == walks_.end())
      throw error{
          fmt::format("an outage cut short the walk through '{}'; start it again", destination)};
    return found->second;
  }

  shared_state& state_;
  service& remote_;
  instant by_;
  std::shared_ptr<bell> bell_ = std::make_shared<bell>();
  std::map<std::string, browser> walks_;
};

class cloud_transport final : public transports::transport {
public:
  cloud_transport(std::unique_ptr<service> remote, const settings& from)
      : state_{std::move(remote), from} {}

  transports::capabilities capabilities() const override { return state_.remote->capabilities(); }

  void check_send(const message& sent) const override { state_.remote->check_send(sent); }

  void check_listen(const transports::subscription& wanted) const override {
    if (const auto longest = state_.remote->limits().longest_hiding; state_.lease > longest)
      throw usage_error{fmt::format("this back end can hide a message for {} at a time; lower "
                                    "mailroom.messaging.lease, which is renewed as long as needed",
                                    format_duration(longest))};
    if (wanted.ordered && (holds_dead_letters(wanted.group.destination) ||
                           is_reply_channel(wanted.group.destination)))
      throw usage_error{fmt::format("this back end keeps no order in '{}'; drop `ordered`",
                                    wanted.group.destination)};
    state_.remote->check_listen(wanted);
  }

  std::unique_ptr<transports::connection> connect(instant deadline,
                                                  transports::waker wake) override {
    return std::make_unique<cloud_connection>(state_, deadline, std::move(wake));
  }

private:
  shared_state state_;
};

} // namespace

std::unique_ptr<transports::transport> make_transport(std::unique_ptr<service> remote,
                                                      const settings& from) {
  return std::make_unique<cloud_transport>(std::move(remote), from);
}

} // namespace mailroom::cloud
