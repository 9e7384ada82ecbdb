#include "transport/connection.hpp"

#include "client/subscriber.hpp"
#include "transport/exchanger.hpp"
#include "transport/inspect.hpp"
#include "transport/publish.hpp"

#include <mailroom/backoff.hpp>
#include <mailroom/detail/clock_watch.hpp>
#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <algorithm>

namespace mailroom::redis {
namespace {

using namespace std::chrono_literals;
using namespace transports;

constexpr auto visit_interval = 5s;
// With more destinations than this, a sweep passes over most of those where nothing has happened.
constexpr std::size_t most_swept_alike = 64;

class redis_connection final : public connection {
public:
  redis_connection(broker& shared, instant deadline, waker wake)
      : broker_{shared}, names_{shared.names}, wake_{std::move(wake)},
        client_{shared.server, shared.accepts_loss, deadline},
        exchanger_{client_, names_, shared.leases,
                   [this](const std::string& name, const reply& error) { note(name, error); }} {
    // An ACL that forbids our channels would otherwise show only after a message is stored.
    client_.run(request{layout::registry()}.command({"PUBLISH", names_.channel(""), ""}));
  }

  void set_deadline(instant deadline) override { client_.set_deadline(deadline); }

  void declare(std::span<const group_spec> groups) override {
    std::vector<request> requests;
    for (const auto& group : groups) {
      layout::add_group(requests.emplace_back(names_.calling(group.destination, "declare")), group);
      tend(group);
    }
    for (const auto& group : groups)
      registry_.enrol(group.destination, requests);
    const auto answers = client_.run(requests);
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const auto& answer = answers[index].each[0];
      if (answer.failed() && repair(groups[index].destination, answer))
        return declare(groups);
      if (answer.failed())
        note(groups[index].destination, answer);
    }
  }

  bool forget(std::string_view destination, std::string_view group) override {
    const auto answer = client_.run(names_.calling(destination, "forget").add(group));
    strike_off_channel(destination);
    return answer.each[0].number != 0;
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    return redis::publish(client_, names_, registry_, broker_.refusals, batch);
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    auto replies = exchanger_.exchange(batch);
    for (std::size_t index = 0; index < batch.size(); ++index) {
      const auto& group = batch[index]->subscription->group;
      tend(group);
      replies[index].drained = replies[index].drained && wake_;
      if (batch[index]->fetch.messages > 0 &&
          (replies[index].messages.empty() || replies[index].drained))
        watch(group.destination);
    }
    return replies;
  }

  upkeep maintain() override {
    visit_others();
    upkeep result;
    std::vector<tended_map::iterator> visited;
    std::vector<request> requests;
    const auto now = steady_now();
    for (auto next = tended_.begin(); next != tended_.end(); ++next) {
      const auto& [destination, care] = *next;
      if (care.rests_until <= now || care.due_at <= now) {
        visited.push_back(next);
        requests.push_back(maintenance_of(destination, care.clock));
      } else if (care.due_at != instant::max()) {
        keep_sooner(result.next_due, std::chrono::ceil<duration>(care.due_at - now));
      }
    }
    for (const auto next : visited)
      if (!next->second.groups.empty())
        registry_.enrol(next->first, requests);
    const auto answers = client_.run(requests);

    for (std::size_t index = 0; index < visited.size(); ++index) {
      const auto next = visited[index];
      const auto& answer = answers[index].each[0];
      if (accept_upkeep(next->first, next->second, answer, result))
        continue;
      if (answer.items.size() > 2 && answer[2].items.empty())
        strike_off_if_unused(next->first);
      tended_.erase(next);
    }
    broker_.leases.close_unused(2 * broker_.terms.lease + 1min);
    return result;
  }

  page browse(std::string_view destination, std::int64_t from) override {
    return redis::browse(client_, names_, destination, from);
  }

  void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
    redis::remove(client_, names_, destination, positions);
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    return redis::inspect(client_, names_, only);
  }

private:
  struct tending {
    std::set<std::string, std::less<>> groups;
    detail::clock_watch clock; // A cluster's destinations are on many servers.
    instant rests_until{};
    instant due_at = instant::max();
  };
  using tended_map = std::map<std::string, tending>;

  void tend(const group_spec& group) {
    auto& care = tended_[group.destination];
    care.groups.insert(group.name);
    care.rests_until = {};
  }

  /// About a hundred visits a second in all, yet often enough to find a dead peer's leases in time.
  duration rest() const {
    if (tended_.size() <= most_swept_alike)
      return 0ms;
    const auto longest = std::min<duration>(std::ssize(tended_) * 15ms, broker_.terms.lease / 4);
    return backoff{.first = longest, .most = longest, .jitter = 0.5}.after(1);
  }

  /// Of one that is gone. Were its owner to make it again, its upkeep would list it again.
  void strike_off_channel(std::string_view destination) {
    const auto key = layout::registry();
    if (is_reply_channel(destination))
      client_.run(request{key}.command({"SREM", key, destination}));
  }

  void strike_off_if_unused(const std::string& destination) {
    if (is_reply_channel(destination))
      return strike_off_channel(destination);
    const auto key = layout::registry();
    const auto is_unused = [&] {
      auto retiring = names_.calling(destination, "retire");
      return client_.run(retiring.add_number(broker_.terms.keep_for.count())).each[0].number != 0;
    };
    if (!is_unused())
      return;
    client_.run(request{key}.command({"SREM", key, destination}));
    // The list may be on another node, so a send can come between the two.
    if (!is_unused())
      client_.run(request{key}.command({"SADD", key, destination}));
  }

  /// False if the error is not one that repair.lua can end.
  bool repair(const std::string& destination, const reply& error) {
    if (!is_damage(error))
      return false;
    const auto notes = client_.run(names_.calling(destination, "repair"));
    for (const auto& next : notes.each[0].items)
      log::error(destination + ": " + std::string{next.text});
    return !notes.each[0].items.empty();
  }

  void watch(const std::string& destination) {
    if (!wake_)
      return;
    if (!subscriber_)
      subscriber_.emplace(broker_.server, [this](std::string_view channel, auto) {
        wake_(std::string{names_.destination_of(channel)});
      });
    subscriber_->add(names_.channel(destination));
  }

  /// A connection that listens serves many destinations, so it outlasts the trouble of one key.
  void note(const std::string& destination, const reply& error) {
    if (repair(destination, error)) {
      troubled_.insert(destination);
      if (wake_)
        wake_(destination);
      return;
    }
    const auto trouble = trouble_with(destination, error, client_);
    if (!wake_ || error.code() == "MISCONF")
      throw needs_repair{trouble};
    if (troubled_.insert(destination).second)
      log::error(trouble);
  }

  /// Retention must also reach destinations that nobody listens to, so a few are drawn at times.
  void visit_others() {
    if (steady_now() < visit_at_)
      return;
    visit_at_ = steady_now() + visit_interval;
    const auto key = layout::registry();
    const auto drawn = registry::read(client_, request{key}.command({"SRANDMEMBER", key, "16"}));
    for (const auto& name : drawn.each[0].items)
      tended_.try_emplace(std::string{name.text});
  }

  request maintenance_of(const std::string& destination, const detail::clock_watch& clock) const {
    auto made = names_.calling(destination, "maintain");
    const auto expected = clock.expected().value_or(timestamp{});
    made.add_number(expected.time_since_epoch().count())
        .add_number(detail::clock_watch::tolerance(broker_.terms.lease).count())
        .add_number(detail::clock_watch::least_setback.count());
    const auto terms = broker_.terms.of(destination);
    if (holds_dead_letters(destination))
      made.add("0");
    else
      made.add("1")
          .add_number(terms.keep_for.count())
          .add_number(terms.keep_messages)
          .add_number(terms.keep_bytes);
    return made;
  }

  /// Whether the destination needs this connection's care again.
  bool accept_upkeep(const std::string& destination, tending& care, const reply& answer,
                     upkeep& result) {
    auto& groups = care.groups;
    if (answer.failed()) {
      if (!groups.empty())
        note(destination, answer);
      else
        repair(destination, answer);
      return !groups.empty();
    }
    care.clock.note(timestamp{duration{answer[3].number}});
    care.rests_until = steady_now() + rest();
    care.due_at = answer[0].is_nil() ? instant::max() : steady_now() + duration{answer[0].number};
    const bool has_more = !answer[0].is_nil() && answer[0].number == 0;
    if (!answer[0].is_nil() && (has_more || !groups.empty()))
      keep_sooner(result.next_due, duration{answer[0].number});
    // A fetch makes a group again that the server has forgotten, if a listener still wants it.
    const auto missing = std::erase_if(groups, [&](const std::string& name) {
      return std::ranges::count(answer[2].items, name, &reply::text) == 0;
    });
    const bool recovered = troubled_.erase(destination) > 0;
    if (missing > 0 || recovered || (answer[1].number != 0 && !groups.empty()))
      result.with_work.push_back(destination);
    return has_more || !groups.empty();
  }

  broker& broker_;
  const layout& names_;
  waker wake_;
  client client_;
  registry registry_{client_};
  exchanger exchanger_;
  tended_map tended_;
  std::set<std::string> troubled_;
  instant visit_at_ = steady_now() + visit_interval;
  std::optional<subscriber> subscriber_;
};

} // namespace

broker::broker(const url& address, const settings& from)
    : terms{from}, accepts_loss{from.flag(accept_loss_setting)}, server{address},
      names{server.database(), terms} {}

std::unique_ptr<connection> connect(broker& to, instant deadline, waker wake) {
  return std::make_unique<redis_connection>(to, deadline, std::move(wake));
}

} // namespace mailroom::redis
