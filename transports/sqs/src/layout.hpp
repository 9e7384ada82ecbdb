#pragma once

#include "names.hpp"
#include "queues.hpp"

#include <set>

namespace mailroom::sqs {

/// Where a destination's messages go. Its plain queue's policy says so, which senders read.
enum class stage {
  holding, // To the plain queue, for groups that are yet to be declared.
  watched, // The same, by way of the topic.
  direct,  // To the plain queue, whose reader is the only group.
  sharing, // To the topic, while what was held is handed to the first groups.
  fan_out, // To the topic.
};

/// How long a sender goes by a stage that it has read. A change waits this long.
inline constexpr duration stage_life{500};

struct route {
  std::string queue; // The plain one's URL.
  std::string arn{};
  std::string policy{};
  sqs::stage stage = stage::direct;
  std::optional<bool> made{}; // By mailroom.
  instant read_at{};
  timestamp granted_at{}; // When the policy first let the topic send to the queue.
  bool has_kms_key = false;
  bool has_groups = false; // With lasting queues of their own. Only senders' routes say.
  /// What the topic feeds. Senders read it only while they doubt the topic.
  std::optional<std::map<std::string, std::string>> subscribers{};

  std::string topic() const;
  std::string url_of(const std::string& name) const;
  std::string arn_of(const std::string& name) const;
  bool uses_topic() const { return stage != stage::holding && stage != stage::direct; }
  bool holds() const { return stage == stage::holding || stage == stage::watched; }
  /// The plain queue may refuse what its topic sends, which SNS would then drop in silence.
  bool doubts_topic() const;
};

/// The queues, topics and subscriptions of destinations and groups.
class layout {
public:
  layout(queue_service& queues, const settings& from);

  const sqs::names& names() const { return names_; }

  /// No older than `stage_life`. Makes the plain queues that are missing.
  std::vector<route> routes_to(const std::vector<std::string>& destinations, instant by);
  void drop_route(const std::string& destination);
  /// The names of the queues that a topic feeds, each with its subscription.
  std::map<std::string, std::string> subscribers(const route& to, instant by);
  /// The URL of the queue that a group reads, if there is such a group.
  std::optional<std::string> queue_of(const std::string& destination, const std::string& group,
                                      instant by);

  std::vector<placement> declare(std::span<const transports::group_spec> groups, instant by);
  bool forget(const std::string& destination, const std::string& group, instant by);

private:
  struct survey {
    std::string destination;
    sqs::route route;
    labels tags{};
    std::map<std::string, std::string> subscribers{};

    std::string owner() const;
    std::string name() const { return name_in(route.queue); }
  };
  class lock;

  // routes.cpp
  call ask_route(const std::string& queue) const;
  std::optional<route> route_in(const std::string& queue, const answer& got, instant asked_at,
                                std::optional<bool> made, instant by);
  std::optional<route> find_route(const std::string& destination, instant by);
  route make_route(const std::string& destination, instant by);
  call ask_flag(const std::string& destination) const;
  void set_stage(survey& state, stage next, instant by);
  /// Does nothing to a queue that exists. With a route, its topic may send to the queue.
  void create_queue(const std::string& name, const labels& tags, const route* fed_by, instant by);
  bool exists(const std::string& name, instant by);
  /// False if there was none.
  bool delete_queue(const std::string& name, instant by);

  // layout.cpp
  survey survey_of(const std::string& destination, route found, instant by);
  /// For a change, which must not go by a stage alone: that may be a minute old.
  survey survey_under_lock(const std::string& destination, instant by);
  /// Those of groups, which are all but the plain one.
  static std::set<std::string> queues_in(const survey& state);
  std::optional<std::string> ready_queue(const survey& state, const transports::group_spec& group,
                                         instant by);
  std::vector<placement> add(std::span<const transports::group_spec> groups, const route& found,
                             instant by);
  /// Brings the subscriptions and the stage into line with the owner and these queues of groups.
  void arrange(survey& state, std::set<std::string> queues, instant by);
  /// Has the topic feed these queues too. False if it did already.
  bool subscribe(survey& state, const std::set<std::string>& queues, instant by);
  void share(const survey& state, const std::vector<std::string>& queues, instant by);
  /// Of a plain queue that no group reads: a message may have been hidden when it was emptied.
  void share_stragglers(const survey& state, instant by);
  labels tags_of(const transports::group_spec& group) const;

  queue_service& queues_;
  api& aws_;
  sqs::names names_;
  duration lease_;
  std::mutex mutex_;
  std::map<std::string, route> routes_;
};

} // namespace mailroom::sqs
