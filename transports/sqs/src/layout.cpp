// Groups: declaring them and forgetting them.

#include "layout.hpp"

#include "cloud/browser.hpp"
#include "cloud/text.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::sqs {
namespace {

using namespace std::chrono_literals;
using transports::group_spec;

std::string in_digits(timestamp time) {
  return std::to_string(time.time_since_epoch().count());
}

bool is_temporary(const std::string& queue) {
  return queue.starts_with(temporary_prefix);
}

placement placed_in(const std::string& queue) {
  return {{queue}, queue};
}

} // namespace

/// One change of a destination at a time. SQS has no compare-and-set, so each claimant tags the
/// plain queue, and goes on only if it then sees no other's tag.
class layout::lock {
public:
  lock(queue_service& queues, std::string queue, instant by)
      : queues_{queues}, queue_{std::move(queue)} {
    // It is void once its holder's deadline has passed, which also ends the holder's calls.
    const auto until = wall_now() + std::chrono::ceil<duration>(by - steady_now()) + 2s;
    own_ = {{std::string{lock_tag_prefix} + unique_token(), in_digits(until)}};
    constexpr backoff pace{.first = 40ms, .most = 500ms, .jitter = 0.9};
    for (int tries = 1; !take(by); ++tries)
      rest(pace.after(tries), by,
           fmt::format("another process is changing the groups of '{}'; try again",
                       name_in(queue_)));
  }

  lock(const lock&) = delete;
  lock& operator=(const lock&) = delete;

  ~lock() { drop(); }

private:
  bool take(instant by) {
    queues_.write_labels(queue_, {}, own_, by);
    bool alone = true;
    for (const auto& [name, until] : queues_.read_labels(queue_, by)) {
      if (!name.starts_with(lock_tag_prefix) || own_.contains(name))
        continue;
      if (timestamp{duration{number_in(until)}} > wall_now())
        alone = false;
      else
        queues_.write_labels(queue_, {{name, until}}, {}, by);
    }
    if (!alone)
      drop();
    return alone;
  }

  void drop() noexcept {
    try {
      queues_.write_labels(queue_, own_, {}, steady_now() + 1s);
    } catch (const std::exception&) {
      // Its time runs out.
    }
  }

  queue_service& queues_;
  std::string queue_;
  labels own_;
};

std::string layout::survey::owner() const {
  const auto found = tags.find(group_tag);
  return found != tags.end() ? found->second : "";
}

std::map<std::string, std::string> layout::subscribers(const route& to, instant by) {
  std::map<std::string, std::string> found;
  const auto our_queues = to.arn_of("");
  for (form wanted{{"TopicArn", to.topic()}};;) {
    const auto got = aws_.ask(aws_.to_sns("ListSubscriptionsByTopic", to.topic(), wanted), by);
    const auto& page = object_at(got.value({trouble::missing}), "ListSubscriptionsByTopicResult");
    for (const auto& next : array_at(page, "Subscriptions"))
      if (const auto queue = text_at(as_object(next), "Endpoint"); queue.starts_with(our_queues))
        found.emplace(name_in(queue), text_at(as_object(next), "SubscriptionArn"));
    const auto more = text_at(page, "NextToken");
    if (more.empty())
      return found;
    wanted = {{"TopicArn", to.topic()}, {"NextToken", more}};
  }
}

layout::survey layout::survey_of(const std::string& destination, route found, instant by) {
  survey state{destination, std::move(found)};
  state.tags = queues_.read_labels(state.route.queue, by);
  if (state.route.uses_topic())
    state.subscribers = subscribers(state.route, by);
  return state;
}

layout::survey layout::survey_under_lock(const std::string& destination, instant by) {
  auto state = survey_of(destination, make_route(destination, by), by);
  if (!state.route.uses_topic() && state.tags.contains(topic_tag))
    state.subscribers = subscribers(state.route, by);
  return state;
}

std::optional<std::string> layout::queue_of(const std::string& destination,
                                            const std::string& group, instant by) {
  const auto found = find_route(destination, by);
  if (!found)
    return std::nullopt;
  if (const auto own = names_.of({destination, group}); exists(own, by))
    return found->url_of(own);
  const auto owner = survey{destination, *found, queues_.read_labels(found->queue, by)}.owner();
  // A group may read a queue that others made without the right to put its name there.
  if (owner == group || (owner.empty() && found->stage == stage::direct))
    return found->queue;
  return std::nullopt;
}

labels layout::tags_of(const group_spec& group) const {
  labels tags{{std::string{destination_tag}, group.destination},
              {std::string{group_tag}, group.name}};
  if (group.temporary || is_reply_channel(group.destination))
    tags.emplace(expiry_tag, in_digits(wall_now() + upkeep_period(lease_)));
  return tags;
}

std::optional<std::string> layout::ready_queue(const survey& state, const group_spec& group,
                                               instant by) {
  const auto& to = state.route;
  const bool fans_out = to.stage == stage::fan_out;
  if (state.owner() == group.name)
    return to.stage == stage::direct || (fans_out && state.subscribers.contains(state.name()))
               ? std::optional{to.queue}
               : std::nullopt;
  const auto own = names_.of(group);
  if (!state.subscribers.contains(own) || !(fans_out || group.temporary) || !exists(own, by))
    return std::nullopt;
  if (group.temporary)
    queues_.write_labels(to.url_of(own), {}, tags_of(group), by);
  return to.url_of(own);
}

std::vector<placement> layout::declare(std::span<const group_spec> groups, instant by) {
  const auto& destination = groups.front().destination;
  if (is_reply_channel(destination)) {
    const auto name = names_.plain(destination);
    create_queue(name, tags_of(groups.front()), nullptr, by);
    const auto queue = aws_.url_of(name, by);
    if (!queue)
      throw unavailable{fmt::format("the new queue '{}' is not there yet; try again", name)};
    queues_.write_labels(*queue, {}, tags_of(groups.front()), by);
    return {groups.size(), placed_in(*queue)};
  }

  const auto found = make_route(destination, by);
  std::string owner;
  try {
    const auto state = survey_of(destination, found, by);
    owner = state.owner();
    std::vector<placement> places;
    for (const auto& group : groups)
      if (const auto queue = ready_queue(state, group, by))
        places.push_back(placed_in(*queue));
    if (places.size() < groups.size())
      return add(groups, found, by);
    share_stragglers(state, by);
    return places;
  } catch (const needs_repair& cause) {
    // A queue that others made can be read with no rights but a reader's.
    if (!owner.empty() || found.stage != stage::direct || groups.size() > 1 ||
        !groups.front().unnamed || holds_dead_letters(destination))
      throw;
    log::warn(fmt::format("any other application that reads '{}' shares its messages with this "
                          "one, which cannot claim the queue: {}",
                          name_in(found.queue), cause.what()));
    return {placed_in(found.queue)};
  }
}

std::vector<placement> layout::add(std::span<const group_spec> groups, const route& found,
                                   instant by) {
  const auto& destination = groups.front().destination;
  const lock alone{queues_, found.queue, by};
  auto state = survey_under_lock(destination, by);
  auto queues = queues_in(state);
  std::vector<placement> places;
  for (const auto& group : groups) {
    const auto own = names_.of(group);
    // Dead letters stay in their plain queue, so no group may read that.
    if (group.unnamed && state.owner().empty() && !queues.contains(own) &&
        !holds_dead_letters(destination)) {
      queues_.write_labels(found.queue, {}, tags_of(group), by);
      state.tags.merge(tags_of(group));
    }
    if (state.owner() == group.name) {
      places.push_back(placed_in(found.queue));
      continue;
    }
    if (!group.temporary && !state.tags.contains(made_tag))
      log::warn(fmt::format("the group '{}' gets what mailroom sends to '{}', but not what others "
                            "put straight into that queue",
                            group.name, destination));
    create_queue(own, tags_of(group), &state.route, by);
    queues.insert(own);
    places.push_back(placed_in(found.url_of(own)));
  }
  arrange(state, std::move(queues), by);

  // For processes that may create nothing.
  if (!holds_dead_letters(destination) && !std::ranges::all_of(groups, &group_spec::temporary)) {
    try {
      make_route(dead_letters_of(destination), by);
    } catch (const needs_repair& cause) {
      log::warn(fmt::format("'{}' has no queue for dead letters: {}", destination, cause.what()));
    }
  }
  return places;
}

bool layout::forget(const std::string& destination, const std::string& group, instant by) {
  const auto lasting = names_.of({destination, group});
  const auto temporary = names_.of({.destination = destination, .name = group, .temporary = true});
  const auto found = is_reply_channel(destination) ? std::nullopt : find_route(destination, by);
  bool was_owner = false;
  if (found) {
    const lock alone{queues_, found->queue, by};
    auto state = survey_under_lock(destination, by);
    was_owner = state.owner() == group;
    if (was_owner) {
      queues_.write_labels(found->queue, {{std::string{group_tag}, group}}, {}, by);
      state.tags.erase(std::string{group_tag});
    }
    auto queues = queues_in(state);
    if (queues.erase(lasting) + queues.erase(temporary) > 0 || was_owner)
      arrange(state, std::move(queues), by);
  }
  return was_owner || delete_queue(lasting, by) || delete_queue(temporary, by);
}

std::set<std::string> layout::queues_in(const survey& state) {
  std::set<std::string> queues;
  for (const auto& [name, subscription] : state.subscribers)
    if (name != state.name())
      queues.insert(name);
  return queues;
}

bool layout::subscribe(survey& state, const std::set<std::string>& queues, instant by) {
  const auto& to = state.route;
  if (!queues.empty() && state.subscribers.empty()) {
    form topic{{"Name", state.name()}};
    if (state.name().ends_with(fifo_suffix))
      topic.insert(topic.end(),
                   {{"Attributes.entry.1.key", "FifoTopic"}, {"Attributes.entry.1.value", "true"}});
    aws_.ask(aws_.to_sns("CreateTopic", to.topic(), topic), by).value();
    const labels has_topic{{std::string{topic_tag}, "true"}};
    queues_.write_labels(to.queue, {}, has_topic, by);
    state.tags.insert(has_topic.begin(), has_topic.end());
  }
  std::vector<call> calls;
  for (const auto& name : queues)
    if (!state.subscribers.contains(name))
      calls.push_back(aws_.to_sns("Subscribe", to.topic(),
                                  {{"TopicArn", to.topic()},
                                   {"Protocol", "sqs"},
                                   {"Endpoint", to.arn_of(name)},
                                   {"Attributes.entry.1.key", "RawMessageDelivery"},
                                   {"Attributes.entry.1.value", "true"}}));
  for (const auto& got : aws_.ask_all(calls, by))
    got.value();
  return !calls.empty();
}

void layout::arrange(survey& state, std::set<std::string> queues, instant by) {
  const auto& to = state.route;
  std::vector<std::string> lasting;
  std::ranges::remove_copy_if(queues, std::back_inserter(lasting), is_temporary);
  const bool is_read = !state.owner().empty() || !state.tags.contains(made_tag);
  const bool has_group = is_read || !lasting.empty();
  const auto next = queues.empty() ? (has_group ? stage::direct : stage::holding)
                                   : (has_group ? stage::fan_out : stage::watched);
  const bool keeps_all = is_read || !has_group || holds_dead_letters(state.destination);

  // It stays subscribed when the topic is no longer needed, since senders may not know that yet.
  if (keeps_all && (!queues.empty() || !state.subscribers.empty()))
    queues.insert(state.name());
  const bool feeds_more = subscribe(state, queues, by);
  // Before the stage, so that no change that is cut short leaves a message to groups that are gone.
  if (const auto flag = names_.flag(state.destination); !lasting.empty())
    create_queue(flag, {}, nullptr, by);
  else if (!state.subscribers.empty())
    delete_queue(flag, by);

  if ((to.holds() || to.stage == stage::sharing) && !lasting.empty()) {
    set_stage(state, stage::sharing, by);
    if (keeps_all)
      lasting.push_back(state.name());
    share(state, lasting, by);
    set_stage(state, next, by);
  } else if (to.stage != next || state.tags.contains(topic_tag)) {
    // Even if it seems to be so already, since what was read may be old.
    const bool used_topic = to.uses_topic();
    const bool changes = to.stage != next;
    set_stage(state, next, by);
    if ((changes && (used_topic || to.uses_topic())) || (feeds_more && to.doubts_topic()))
      rest(stage_life, by, "senders have yet to hear of the change of groups; try again");
  }

  for (const auto& [name, subscription] : state.subscribers)
    if (!queues.contains(name))
      aws_.ask(aws_.to_sns("Unsubscribe", to.topic(), {{"SubscriptionArn", subscription}}), by)
          .value({trouble::missing});
}

void layout::share_stragglers(const survey& state, instant by) {
  if (state.route.stage != stage::fan_out || state.subscribers.contains(state.name()) ||
      !state.owner().empty() || !queues_.shows_some(state.route.queue, by))
    return;
  std::vector<std::string> lasting;
  std::ranges::remove_copy_if(queues_in(state), std::back_inserter(lasting), is_temporary);
  if (!lasting.empty())
    share(state, lasting, by);
}

void layout::share(const survey& state, const std::vector<std::string>& queues, instant by) {
  const auto is_unshared = [](const parcel& next) { return !next.shared; };
  browser held{queues_, state.destination, state.route.queue};
  try {
    // The last look ends after every sender has heard of the change.
    for (auto found = held.next(by, is_unshared); !found.empty();
         found = held.next(by, is_unshared)) {
      std::vector<entry> copies;
      std::vector<std::int64_t> positions;
      for (const auto& [position, next] : found) {
        positions.push_back(position);
        auto copy = next.again();
        copy.shared = true;
        for (const auto& name : queues)
          copies.push_back(entry_for(state.route.url_of(name), copy, true));
      }
      queues_.send(copies, by);
      for (const auto& next : copies)
        if (next.trouble != trouble::none)
          throw needs_repair{fmt::format("cannot hand what '{}' holds to its first groups: {}",
                                         state.name(), next.why)};
      held.remove(positions, by);
    }
  } catch (const std::exception&) {
    held.end(steady_now() + 1s);
    throw;
  }
  held.end(by);
}

} // namespace mailroom::sqs
