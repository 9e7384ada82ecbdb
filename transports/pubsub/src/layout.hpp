#pragma once

#include "names.hpp"
#include "subscriptions.hpp"

#include <set>

namespace mailroom::pubsub {

/// The topics and subscriptions of destinations and groups.
class layout {
public:
  explicit layout(subscription_service& messages)
      : messages_{messages}, google_{messages.google()} {}

  /// Sees to it that something keeps what is sent. True if that is a group.
  bool prepare_for_send(const std::string& destination, instant by);
  void drop_route(const std::string& destination);

  std::vector<placement> declare(std::span<const transports::group_spec> groups, instant by);
  bool forget(const std::string& destination, const std::string& group, instant by);
  /// Deletes the topics of reply channels whose subscriptions have expired.
  void tidy(instant by);

  /// By their paths. Empty if we may not know.
  using attached = std::optional<std::set<std::string>>;
  attached subscriptions_of(const std::string& destination, instant by);

private:
  struct route {
    bool has_group;
    instant good_until;
  };

  route check_route(const std::string& destination, instant by);
  void create_topic(const std::string& name, instant by);
  void subscribe(const std::string& name, const std::string& topic, json::object fields,
                 instant by);
  bool erase(std::string_view kind, const std::string& path, instant by);
  /// Its settings, as far as we may know them, if it exists.
  std::optional<json::object> look_up(const std::string& subscription, instant by);
  placement place(const transports::group_spec& group, const attached& known, instant by);
  void create_group(const transports::group_spec& group, instant by);
  /// Hands what the holder has to the groups, and retires it in the end.
  void share(const std::string& destination, instant by);
  /// Says how many it has sent to the topics.
  std::size_t copy_held(const std::string& destination, const std::vector<std::string>& topics,
                        timestamp before, bool takes_shared, instant by);

  subscription_service& messages_;
  api& google_;
  std::mutex mutex_;
  std::map<std::string, route> routes_;
  std::atomic<bool> warned_ = false;
};

/// Whether any of the subscriptions is a group's.
bool has_group(const std::set<std::string>& subscriptions);

} // namespace mailroom::pubsub
