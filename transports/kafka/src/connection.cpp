#include "client/producer.hpp"
#include "cluster.hpp"
#include "inspect.hpp"
#include "layout.hpp"

#include <mailroom/backend.hpp>
#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;
using namespace transports;

// librdkafka keeps every topic that it has seen, and reply channels come and go.
constexpr std::size_t most_channels_seen = 500;

class kafka_connection final : public connection {
public:
  kafka_connection(cluster& to, instant deadline, waker wake) : cluster_{to} {
    open(deadline);
    waker_ = cluster_.add_waker(std::move(wake));
  }
  kafka_connection(const kafka_connection&) = delete;
  kafka_connection& operator=(const kafka_connection&) = delete;
  ~kafka_connection() override { cluster_.remove_waker(waker_); }

  void set_deadline(instant deadline) override {
    if (channels_seen_.size() > most_channels_seen)
      open(deadline);
    deadline_ = deadline;
    link().set_deadline(deadline);
  }

  std::vector<refusal> publish(std::span<const publication* const> batch) override {
    std::vector<refusal> refused;
    std::vector<std::pair<std::size_t, std::size_t>> added;
    routes_.clear();
    for (std::size_t outer = 0; outer < batch.size(); ++outer) {
      for (std::size_t inner = 0; inner < batch[outer]->messages.size(); ++inner) {
        const auto& next = batch[outer]->messages[inner];
        const auto& way = route_of(next);
        if (!way.why_not.empty()) {
          refused.push_back({outer, inner, way.why_not});
        } else if (way.to == nullptr && !next.only_group().empty()) {
          refused.push_back(missing_group(outer, inner, next));
        } else if (way.to != nullptr) {
          try {
            check_size(next, way.to->limit, "the topic's max.message.bytes");
          } catch (const usage_error& cause) {
            refused.push_back({outer, inner, cause.what()});
            continue;
          }
          producer_->add(*way.to, next);
          added.emplace_back(outer, inner);
        }
      }
    }
    for (auto& [place, why] : producer_->finish())
      refused.push_back({added[place].first, added[place].second, std::move(why)});
    // The cause may be mended by the next time.
    if (!refused.empty())
      outlets_.clear();
    std::ranges::sort(refused, {}, [](auto& it) { return std::pair{it.publication, it.message}; });
    return refused;
  }

  void declare(std::span<const group_spec> groups) override {
    for (const auto& next : groups) {
      if (is_reply_channel(next.destination))
        keep_channel(link(), next.destination);
      if (!next.temporary) {
        declare_group(link(), next);
      } else if (!cluster_.has_watch(next)) {
        const topic_sizes topic{
            {topic_of(next.destination), ensure_destination(link(), next.destination)}};
        cluster_.add_watch(next, offsets_at(link(), topic, next.from));
      }
    }
  }

  std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
    std::vector<std::shared_ptr<member>> members;
    members.reserve(batch.size());
    for (const auto* request : batch)
      members.push_back(member_for(*request));
    std::vector<exchange_reply> replies(batch.size());
    for (std::size_t index = 0; index < batch.size(); ++index) {
      if (const auto& serving = members[index]) {
        replies[index] = serving->shared().exchange(*batch[index]);
        serving->stir();
      }
    }
    const auto began = steady_now();
    confirm(batch, members, replies);
    for (auto& reply : replies)
      reply.round_trip = std::chrono::floor<duration>(steady_now() - began);

    std::set<const member*> leaving;
    for (std::size_t index = 0; index < batch.size(); ++index)
      if (batch[index]->notice == notice::leave && members[index])
        leaving.insert(members[index].get());
    if (!leaving.empty())
      cluster_.dismiss([&](const member& next) { return leaving.contains(&next); }, deadline_);
    // Members that are still joining are asked again at once, which must not be a spin.
    else if (std::ranges::all_of(replies, &exchange_reply::more))
      std::this_thread::sleep_for(2ms);
    return replies;
  }

  upkeep maintain() override {
    const auto members = cluster_.members();
    for (const auto& next : members) {
      next->shared().lapse();
      next->stir();
    }
    std::optional<std::string> in_doubt;
    const bool some_work = !std::ranges::all_of(members, &member::is_refused);
    for (const auto& next : members)
      if (next->check(some_work))
        in_doubt = topic_of(next->group().destination);
    if (in_doubt)
      count_partitions(link(), *in_doubt);
    try {
      if (cluster_.is_sweep_due())
        drop_lapsed_channels(link());
    } catch (const request_refused& cause) {
      log::debug(cause.what()); // They may be other users'.
    }
    return {};
  }

  bool forget(std::string_view destination, std::string_view group) override {
    const auto barred = cluster_.bar(std::string{destination}, std::string{group});
    cluster_.dismiss(
        [&](const member& next) {
          return next.group().destination == destination && next.group().name == group;
        },
        deadline_);
    if (is_reply_channel(destination)) {
      const bool existed = count_partitions(link(), topic_of(destination)) > 0;
      delete_topic(link(), topic_of(destination));
      return cluster_.remove_watch(destination, group) || existed;
    }
    if (cluster_.remove_watch(destination, group))
      return true;
    outlets_.clear();
    return forget_group(link(), destination, std::string{group});
  }

  page browse(std::string_view destination, std::int64_t from) override {
    return shelf_of(destination).browse(from, deadline_);
  }

  void end_browse(std::string_view) override { shelf_.reset(); }

  void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
    shelf_of(destination).remove(positions, deadline_);
  }

  std::vector<destination_status> inspect(std::string_view only) override {
    return inspector_.inspect(link(), only, deadline_);
  }

private:
  /// With neither, the message is for a group or a reply channel that is not there.
  struct route {
    const producer::outlet* to = nullptr;
    std::string why_not{};
  };

  client& link() { return producer_->link(); }

  void open(instant deadline) {
    shelf_.reset();
    outlets_.clear();
    channels_seen_.clear();
    producer_.emplace(cluster_.settings());
    link().set_deadline(deadline_ = deadline);
    link().await_connection();
  }

  const route& route_of(const message& outgoing) {
    auto& of_destination = routes_[outgoing.destination()];
    auto found = of_destination.find(outgoing.only_group());
    if (found != of_destination.end())
      return found->second;
    route way;
    const std::string group{outgoing.only_group()};
    try {
      way.to = find_outlet(outgoing.destination(), group);
    } catch (const usage_error& cause) {
      way.why_not = cause.what();
    } catch (const request_refused& cause) {
      way.why_not = cause.what();
    }
    return of_destination.emplace(group, std::move(way)).first->second;
  }

  const producer::outlet* find_outlet(const std::string& destination, const std::string& group) {
    auto topic = topic_of(destination);
    if (is_reply_channel(destination)) {
      channels_seen_.insert(topic);
      if (count_partitions(link(), topic) == 0)
        return nullptr;
    } else if (!group.empty()) {
      const auto partitions = find_group(link(), topic, group).size();
      if (partitions == 0)
        return nullptr;
      ensure_retry_topic(link(), topic, group, static_cast<int>(partitions));
      topic = retry_topic_of(topic, group);
    } else if (!outlets_.contains(topic)) {
      ensure_destination(link(), destination);
    }
    auto found = outlets_.find(topic);
    if (found == outlets_.end()) {
      found = outlets_.emplace(topic, producer_->open(topic)).first;
      found->second.type_id = cluster_.settings().type_id_of(destination);
    }
    return &found->second;
  }

  /// Null for a listener that has no member, and is not to get one now.
  std::shared_ptr<member> member_for(const exchange_request& request) {
    if (auto found = cluster_.member_of(request.subscription);
        found || request.notice == notice::leave)
      return found;
    if (const auto& group = request.subscription->group; group.temporary)
      declare({&group, 1});
    return cluster_.join(request.subscription);
  }

  void confirm(std::span<const exchange_request* const> batch,
               std::span<const std::shared_ptr<member>> members,
               std::span<exchange_reply> replies) {
    bool is_late = false;
    for (std::size_t index = 0; index < batch.size(); ++index)
      if (members[index] &&
          !members[index]->shared().confirm(*batch[index], replies[index], deadline_))
        is_late = true;
    if (!is_late)
      return;
    for (std::size_t index = 0; index < batch.size(); ++index)
      if (members[index])
        members[index]->shared().take_back(replies[index]);
    throw unavailable{fmt::format("Kafka at '{}' did not confirm a commit in time",
                                  cluster_.settings().address().redacted)};
  }

  shelf& shelf_of(std::string_view destination) {
    if (!shelf_ || shelf_->destination() != destination)
      shelf_.emplace(*producer_, std::string{destination});
    return *shelf_;
  }

  cluster& cluster_;
  cluster::waker_place waker_;
  instant deadline_;
  std::optional<producer> producer_;
  std::map<std::string, producer::outlet> outlets_; // By topic.
  /// Of one call: by destination, then by the only group.
  std::map<std::string, std::map<std::string, route, std::less<>>> routes_;
  std::set<std::string> channels_seen_;
  std::optional<shelf> shelf_;
  inspector inspector_;
};

} // namespace

void check_size(const message& outgoing, std::size_t limit, std::string_view limit_name) {
  // The error, and the names of the origin and the group.
  constexpr std::size_t dead_letter_room = 2048;
  const bool was_checked =
      holds_dead_letters(outgoing.destination()) || !outgoing.only_group().empty();
  const auto size = record_size(outgoing) + (was_checked ? 0 : dead_letter_room);
  if (size > limit)
    throw usage_error{fmt::format("the record is too large for '{}': with room for its dead letter "
                                  "it has {} bytes, over {} ({}); send less, or raise the limit",
                                  outgoing.destination(), size, limit_name, limit)};
}

std::unique_ptr<connection> connect(cluster& to, instant deadline, waker wake) {
  return std::make_unique<kafka_connection>(to, deadline, std::move(wake));
}

} // namespace mailroom::kafka
