#include "layout.hpp"

#include "cloud/browser.hpp"
#include "cloud/text.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::pubsub {
namespace {

using namespace std::chrono_literals;
using transports::group_spec;

constexpr std::size_t most_routes = 10'000;
/// On a holder that has been emptied, and on the topic of a reply channel: when that was.
constexpr std::string_view time_label = "mailroom-time";
/// On such a holder: when it was last found empty.
constexpr std::string_view look_label = "mailroom-looked";
// By how much Pub/Sub's clock may be ahead of ours.
constexpr auto clock_margin = 5s;

std::string in_digits(timestamp time) {
  return std::to_string(time.time_since_epoch().count());
}

std::optional<timestamp> time_of(const json::object& resource,
                                 std::string_view label = time_label) {
  const auto digits = text_at(object_at(resource, "labels"), label);
  return digits.empty() ? std::nullopt : std::optional{timestamp{duration{number_in(digits)}}};
}

} // namespace

bool has_group(const std::set<std::string>& subscriptions) {
  return std::ranges::any_of(subscriptions, names::is_group);
}

void layout::create_topic(const std::string& name, instant by) {
  json::object fields;
  if (is_reply_channel(name))
    fields["labels"] = json::object{{time_label, in_digits(wall_now())}};
  auto made = google_.ask(google_.to("topics.create", "PUT", google_.topic(name), {}, fields), by);
  if (made.trouble == trouble::missing || made.trouble == trouble::denied)
    made = {trouble::broken, fmt::format("{} has no topic '{}'; check the project, or declare the "
                                         "groups with more rights: {}",
                                         google_.project(), name, made.why)};
  made.value({trouble::exists});
}

void layout::subscribe(const std::string& name, const std::string& topic, json::object fields,
                       instant by) {
  // These yield to the caller's. An empty policy never expires.
  fields.insert(
      {{"topic", google_.topic(topic)},
       {"ackDeadlineSeconds", first_deadline.count()},
       {"enableMessageOrdering", !holds_dead_letters(topic)},
       {"expirationPolicy", json::object{}},
       {"messageRetentionDuration", fmt::format("{}s", messages_.limits().retention.count())}});
  const auto create = [&] {
    return google_.ask(
        google_.to("subscriptions.create", "PUT", google_.subscription(name), {}, fields), by);
  };
  auto made = create();
  if (made.trouble == trouble::missing) {
    create_topic(topic, by);
    made = create();
  }
  // Emulators still have the old limit of 7 days, which is also the default.
  if (made.trouble == trouble::invalid && made.why.find("retention") != std::string::npos) {
    fields.erase("messageRetentionDuration");
    made = create();
  }
  made.value({trouble::exists});
}

bool layout::erase(std::string_view kind, const std::string& path, instant by) {
  const auto got = google_.ask(google_.to(fmt::format("{}.delete", kind), "DELETE", path), by);
  got.value({trouble::missing});
  return static_cast<bool>(got);
}

layout::attached layout::subscriptions_of(const std::string& destination, instant by) {
  const auto topic = names::topic(destination);
  const auto got = google_.list("topics.get", google_.topic(topic), "subscriptions", by);
  if (got.trouble == trouble::denied)
    return std::nullopt;
  std::set<std::string> paths;
  for (const auto& next : array_at(got.value({trouble::missing}), "subscriptions"))
    if (next.is_string())
      paths.emplace(next.get_string());
  return paths;
}

bool layout::prepare_for_send(const std::string& destination, instant by) {
  const auto now = steady_now();
  std::optional<route> last;
  if (const std::lock_guard lock{mutex_}; routes_.contains(destination))
    last = routes_.at(destination);
  if (last && now < last->good_until)
    return last->has_group;
  route found{};
  try {
    found = check_route(destination, last ? now + (by - now) / 4 : by);
  } catch (const needs_repair&) {
    throw;
  } catch (const unavailable&) {
    if (!last)
      throw;
    // The check comes from a small quota, which must not stop a sender that has passed it before.
    found = {last->has_group, steady_now() + 10s};
  }
  const std::lock_guard lock{mutex_};
  if (routes_.size() > most_routes)
    routes_.clear();
  routes_.insert_or_assign(destination, found);
  return found.has_group;
}

layout::route layout::check_route(const std::string& destination, instant by) {
  const auto now = steady_now();
  auto found = subscriptions_of(destination, by);
  const auto holder = names::holder(destination);
  const bool for_good = holds_dead_letters(destination);
  if (found && !found->contains(google_.subscription(holder)) && (for_good || !has_group(*found))) {
    json::object fields;
    if (!for_good)
      fields["filter"] = fmt::format("NOT attributes:{}", shared_attribute);
    try {
      subscribe(holder, names::topic(destination), std::move(fields), by);
    } catch (const needs_repair& cause) {
      throw needs_repair{fmt::format("no subscription would keep what is sent to '{}'; declare a "
                                     "group first: {}",
                                     destination, cause.what())};
    }
    found = subscriptions_of(destination, by);
  }
  if (!found && !warned_.exchange(true))
    log::warn(fmt::format("Pub/Sub drops what is sent to a topic with no subscription, and without "
                          "pubsub.topics.get this process cannot check that '{}' has one",
                          destination));

  const bool shared = found && has_group(*found);
  // The first groups may come at any moment, but the last one seldom goes.
  const duration life = !found ? 10min : shared || for_good ? 10s : 1s;
  return {shared, now + life};
}

void layout::drop_route(const std::string& destination) {
  const std::lock_guard lock{mutex_};
  routes_.erase(destination);
}

std::optional<json::object> layout::look_up(const std::string& subscription, instant by) {
  auto got = google_.ask(google_.to("subscriptions.get", "GET", subscription), by);
  if (got.trouble != trouble::denied) {
    got.value({trouble::missing});
    return got ? std::optional{std::move(got.fields)} : std::nullopt;
  }
  // A subscriber's role allows only this way to find out.
  got = google_.ask(messages_.poll(subscription, 1, patience::none, {}).call, by);
  for (const auto& next : messages_.parcels_in(got.value({trouble::missing, trouble::denied}), {}))
    messages_.hide(subscription, std::vector<hiding>{{next.handle, 0s}}, by);
  return got ? std::optional{json::object{{"enableMessageOrdering", true}}} : std::nullopt;
}

void layout::create_group(const group_spec& group, instant by) {
  const auto topic = names::topic(group.destination);
  if (group.temporary || is_reply_channel(group.destination))
    // The least that Pub/Sub allows, for one whose process dies.
    return subscribe(names::subscription(group), topic,
                     {{"expirationPolicy", json::object{{"ttl", "86400s"}}},
                      {"messageRetentionDuration", "3600s"}},
                     by);

  json::object fields{{"labels", object_of(names::labels_for(group))}};
  if (!holds_dead_letters(group.destination)) {
    // Pub/Sub counts deliveries only under such a policy. Mailroom's own limits come long before.
    const auto dead = dead_letters_of(group.destination);
    prepare_for_send(dead, by);
    fields["deadLetterPolicy"] = {{"deadLetterTopic", google_.topic(names::topic(dead))},
                                  {"maxDeliveryAttempts", 100}};
  }
  subscribe(names::side(group), names::side(group), fields, by);
  subscribe(names::subscription(group), topic, fields, by);
}

placement layout::place(const group_spec& group, const attached& known, instant by) {
  const auto topic = google_.topic(names::topic(group.destination));
  auto own = google_.subscription(names::subscription(group));
  auto found = look_up(own, by);
  // One that others made is the group of its name.
  const auto theirs = google_.subscription(group.name);
  if (!found && !group.temporary && (known ? known->contains(theirs) : !group.unnamed) &&
      names::topic(group.name) == group.name) {
    found = look_up(theirs, by);
    if (found && found->contains("topic") && !known && text_at(*found, "topic") != topic)
      found.reset();
    if (found)
      own = theirs;
  }
  if (found && found->contains("topic") && text_at(*found, "topic") != topic)
    throw needs_repair{fmt::format("{} is not attached to {}, which may have been deleted and made "
                                   "again; forget the group, and declare it anew",
                                   own, topic)};
  if (!found)
    create_group(group, by);

  placement result{{own}, {}, !found || text_at(*found, "enableMessageOrdering") == "true"};
  if (group.temporary || is_reply_channel(group.destination))
    return result;
  const auto side = names::side(group);
  if (found && !look_up(google_.subscription(side), by)) {
    try {
      subscribe(side, side, {}, by);
    } catch (const needs_repair& cause) {
      log::warn(fmt::format("retries of {} wait in place, where few can be counted: {}", own,
                            cause.what()));
      return result;
    }
  }
  result.queues.push_back(google_.subscription(side));
  result.copies = google_.topic(side);
  return result;
}

std::vector<placement> layout::declare(std::span<const group_spec> groups, instant by) {
  const auto& destination = groups.front().destination;
  const auto known = subscriptions_of(destination, by);
  std::vector<placement> places;
  places.reserve(groups.size());
  for (const auto& group : groups)
    places.push_back(place(group, known, by));
  if (std::ranges::all_of(groups, &group_spec::temporary))
    return places;
  drop_route(destination);

  if (!known || !known->contains(google_.subscription(names::holder(destination))))
    return places;
  if (!holds_dead_letters(destination)) {
    share(destination, by);
  } else if (!has_group(*known)) {
    std::vector<std::string> topics;
    for (const auto& next : places)
      if (!next.copies.empty())
        topics.push_back(next.copies);
    copy_held(destination, topics, wall_now(), false, by);
  }
  return places;
}

std::size_t layout::copy_held(const std::string& destination,
                              const std::vector<std::string>& topics, timestamp before,
                              bool takes_shared, instant by) {
  browser held{messages_, destination, google_.subscription(names::holder(destination))};
  const auto was_held = [&](const parcel& next) {
    return next.shared ? takes_shared && next.sent_at < before
                       : next.sent_at < before + clock_margin;
  };
  std::size_t copied = 0;
  try {
    for (auto found = held.next(by, was_held); !found.empty(); found = held.next(by, was_held)) {
      std::vector<entry> copies;
      std::vector<std::int64_t> positions;
      for (const auto& [position, next] : found) {
        positions.push_back(position);
        auto copy = next.again();
        copy.shared = true;
        for (const auto& topic : topics)
          copies.push_back(entry_for(topic, copy));
      }
      messages_.send(copies, by);
      for (const auto& next : copies)
        if (next.trouble != trouble::none)
          throw needs_repair{fmt::format("cannot hand what '{}' holds to its first groups: {}",
                                         destination, next.why)};
      if (!holds_dead_letters(destination))
        held.remove(positions, by);
      copied += positions.size();
    }
  } catch (const std::exception&) {
    held.end(steady_now() + 1s);
    throw;
  }
  held.end(by);
  return copied;
}

void layout::share(const std::string& destination, instant by) {
  const auto holder = google_.subscription(names::holder(destination));
  const auto found = look_up(holder, by);
  if (!found || !found->contains("topic"))
    return;
  // A subscription that gives nothing may not be empty, so it is looked at again, ever more
  // seldom, for a day.
  const auto began = wall_now();
  const auto emptied = time_of(*found).value_or(began);
  const auto looked = time_of(*found, look_label);
  if (looked && began < *looked + std::max<duration>(*looked - emptied, 5min))
    return;
  try {
    // One that `forget` made gets our copies too, and only their time tells them from the rest.
    const bool takes_shared = text_at(*found, "filter").empty();
    if (takes_shared && !time_of(*found))
      messages_.write_labels(holder, {}, {{std::string{time_label}, in_digits(emptied)}}, by);
    const auto copied = copy_held(destination, {google_.topic(names::topic(destination))}, emptied,
                                  takes_shared, by);
    if (copied == 0 && looked && *looked > emptied + 24h)
      erase("subscriptions", holder, by);
    else
      messages_.write_labels(holder, {},
                             {{std::string{time_label}, in_digits(emptied)},
                              {std::string{look_label}, in_digits(began)}},
                             by);
  } catch (const needs_repair& cause) {
    log::warn(fmt::format("{} may hold messages that no group has got; declare a group with more "
                          "rights: {}",
                          holder, cause.what()));
  }
}

bool layout::forget(const std::string& destination, const std::string& group, instant by) {
  const group_spec lasting{destination, group};
  const group_spec watcher{.destination = destination, .name = group, .temporary = true};
  const bool watched =
      erase("subscriptions", google_.subscription(names::subscription(watcher)), by);
  if (is_reply_channel(destination))
    erase("topics", google_.topic(names::topic(destination)), by);
  if (watched || is_reply_channel(destination))
    return watched;

  auto known = subscriptions_of(destination, by).value_or(std::set<std::string>{});
  auto own = google_.subscription(names::subscription(lasting));
  if (!known.contains(own) && known.contains(google_.subscription(group)))
    own = google_.subscription(group);
  const bool is_last = known.erase(own) > 0 && !has_group(known);
  // What the holder has by now, the groups have had.
  const auto holder_name = names::holder(destination);
  const auto holder = google_.subscription(holder_name);
  if (!has_group(known) && known.contains(holder))
    if (const auto found = look_up(holder, by); found && time_of(*found))
      erase("subscriptions", holder, by);
  // With no filter, since for a while senders go on marking what they send as the groups'.
  if (is_last)
    subscribe(holder_name, names::topic(destination), {}, by);

  const bool existed = erase("subscriptions", own, by);
  erase("topics", google_.topic(names::side(lasting)), by);
  erase("subscriptions", google_.subscription(names::side(lasting)), by);
  drop_route(destination);
  return existed;
}

void layout::tidy(instant by) {
  const auto got = google_.list("topics.list", google_.project(), "topics", by);
  for (const auto& next : array_at(got.value(), "topics")) {
    const auto path = text_at(as_object(next), "name");
    const auto destination = names::destination_of(name_in(path));
    if (is_reply_channel(destination) &&
        time_of(as_object(next)).value_or(timestamp::max()) < wall_now() - 24h &&
        subscriptions_of(destination, by) == std::set<std::string>{})
      erase("topics", path, by);
  }
}

} // namespace mailroom::pubsub
