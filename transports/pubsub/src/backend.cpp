#include "cloud/publishing.hpp"
#include "layout.hpp"

#include <mailroom/schema.hpp>

#include <fmt/format.h>

namespace mailroom::pubsub {
namespace {

using transports::refusal;

class pubsub_service final : public subscription_service {
public:
  using subscription_service::subscription_service;

  transports::capabilities capabilities() const override { return common_capabilities(true); }

  void check_send(const message& sent) const override {
    check_name(sent.destination());
    // JSON may spell a byte of the headers as two.
    check_size(sent, (sent.payload().size() + 2) / 3 * 4 + room_for_head(sent), largest_request,
               "Pub/Sub");
  }

  void check_listen(const transports::subscription& wanted) const override {
    check_name(wanted.group.destination);
  }

  std::vector<refusal> publish(const by_destination& sent, instant by) override {
    return publish_until_found(
        sent, duration{200}, by,
        [&](const by_destination& left, std::vector<refusal>& refused) {
          return try_to_publish(left, refused, by);
        },
        [&](const std::string& destination) {
          return fmt::format("{} has no topic for '{}'; check the project, or declare a group",
                             google().project(), destination);
        });
  }

  std::vector<placement> declare(std::span<const transports::group_spec> groups,
                                 instant by) override {
    check_name(groups.front().destination);
    if (is_reply_channel(groups.front().destination) && !has_replies_.exchange(true))
      tidy_due_ = true;
    return layout_.declare(groups, by);
  }

  bool forget(const std::string& destination, const std::string& group, instant by) override {
    return layout_.forget(destination, group, by);
  }

  /// Only reply channels leave anything, so those who make one clear up, once.
  void tidy(instant by) override {
    if (tidy_due_.exchange(false))
      layout_.tidy(by);
  }

  std::optional<std::string> store_of(const std::string& destination, instant) override {
    return google().subscription(names::holder(destination));
  }

  /// Pub/Sub tells its figures only to Cloud Monitoring.
  std::vector<destination_status> inspect(const std::string& only, instant by) override {
    std::map<std::string, destination_status> named;
    for (const auto& next : subscriptions(only, by)) {
      const auto& fields = as_object(next);
      const auto name = name_in(text_at(fields, "name"));
      const auto destination = names::destination_of(name_in(text_at(fields, "topic")));
      if (destination.empty() || is_reply_channel(destination))
        continue;
      auto& status = named.try_emplace(destination, destination_status{destination}).first->second;
      if (names::is_group(name))
        status.groups.push_back(
            {names::group_of(destination, name, labels_of(object_at(fields, "labels")))});
    }
    std::vector<destination_status> all;
    all.reserve(named.size());
    for (auto& [name, status] : named)
      all.push_back(std::move(status));
    return all;
  }

private:
  static void check_name(const std::string& destination) {
    if (destination.size() > names::longest_destination)
      throw usage_error{fmt::format("a destination on Pub/Sub has at most {} characters, not {}; "
                                    "shorten its name",
                                    names::longest_destination, destination.size())};
  }

  json::array subscriptions(const std::string& only, instant by) {
    if (only.empty())
      return array_at(
          google().list("subscriptions.list", google().project(), "subscriptions", by).value(),
          "subscriptions");
    std::vector<call> calls;
    for (const auto& path : layout_.subscriptions_of(only, by).value_or(std::set<std::string>{}))
      calls.push_back(google().to("subscriptions.get", "GET", path));
    json::array found;
    for (const auto& got : google().ask_all(calls, by))
      found.emplace_back(got.value({trouble::missing}));
    return found;
  }

  /// Returns what has to be sent again.
  by_destination try_to_publish(const by_destination& sent, std::vector<refusal>& refused,
                                instant by) {
    std::vector<entry> entries;
    std::vector<numbered> sources;
    for (const auto& [destination, messages] : sent) {
      const auto topic = google().topic(names::topic(destination));
      const bool shared =
          !is_reply_channel(destination) && layout_.prepare_for_send(destination, by);
      for (const auto& next : messages) {
        const std::string group{next.body->only_group()};
        entries.push_back(
            entry_for(group.empty() ? topic : google().topic(names::side({destination, group})),
                      {.body = *next.body, .shared = shared}));
        sources.push_back(next);
      }
    }
    send(entries, by);

    by_destination again;
    for (std::size_t index = 0; index < entries.size(); ++index) {
      const auto& [body, publication, place] = sources[index];
      if (entries[index].trouble == trouble::invalid) {
        refused.push_back({publication, place, entries[index].why});
      } else if (entries[index].trouble == trouble::none || is_reply_channel(body->destination())) {
        continue;
      } else if (!body->only_group().empty()) {
        refused.push_back(transports::missing_group(publication, place, *body));
      } else {
        layout_.drop_route(body->destination());
        again[body->destination()].push_back(sources[index]);
      }
    }
    return again;
  }

  layout layout_{*this};
  std::atomic<bool> has_replies_ = false;
  std::atomic<bool> tidy_due_ = false;
};

std::unique_ptr<transports::transport> make(const url& address, const settings& from) {
  return make_transport(std::make_unique<pubsub_service>(address, from), from);
}

} // namespace
} // namespace mailroom::pubsub

MAILROOM_BACKEND(pubsub) {
  using namespace mailroom;
  transports::register_scheme("pubsub", pubsub::make);
  register_settings({{.name = std::string{pubsub::endpoint_setting},
                      .default_value = "https://pubsub.googleapis.com",
                      .help = "The address of Pub/Sub. Senders in several regions keep a key's "
                              "order only through one region's endpoint."}});
}
