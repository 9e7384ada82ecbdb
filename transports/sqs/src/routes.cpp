// Names, and the plain queue: what senders need of the layout.

#include "layout.hpp"

#include "cloud/text.hpp"

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace mailroom::sqs {
namespace {

constexpr std::size_t most_routes = 10'000;
constexpr std::size_t longest_name = 80;
constexpr std::string_view digest_mark = "--";

// AWS takes up to a minute to spread a policy, and clocks differ.
constexpr seconds policy_spread{90};

/// The id of mailroom's statement in a policy, in the order of `stage`. `granted_at` follows it.
constexpr std::array statement_ids{"MailroomHolding", "MailroomWatched", "MailroomDirect",
                                   "MailroomSharing", "MailroomFanOut"};

std::string readable(std::string_view text, std::size_t most) {
  std::string part{text.substr(0, most)};
  std::ranges::replace_if(
      part, [](char letter) { return letter == '.' || letter == ':'; }, '-');
  return part;
}

/// Whether a name has the form of those that mailroom makes up.
bool looks_made_up(std::string_view name) {
  const auto mark = name.rfind(digest_mark);
  return name.starts_with(temporary_prefix) ||
         (mark != name.npos && name.size() - mark == digest_mark.size() + digest_size);
}

std::string suffix_of(bool fifo, const std::string& destination) {
  // A FIFO queue would show only the first dead letters of each key.
  const bool keeps_order =
      fifo && !holds_dead_letters(destination) && !is_reply_channel(destination);
  return std::string{keeps_order ? fifo_suffix : ""};
}

json::array statements_in(const json::object& policy) {
  const auto& single = object_at(policy, "Statement");
  auto all = array_at(policy, "Statement");
  if (!single.empty())
    all.emplace_back(single);
  return all;
}

std::optional<stage> stage_of(const json::value& statement) {
  const auto id = text_at(as_object(statement), "Sid");
  const auto found =
      std::ranges::find_if(statement_ids, [&](const char* start) { return id.starts_with(start); });
  if (found == statement_ids.end())
    return std::nullopt;
  return static_cast<stage>(found - statement_ids.begin());
}

timestamp time_of(const json::value& statement) {
  const auto id = text_at(as_object(statement), "Sid");
  return timestamp{duration{number_in(id.substr(id.find_last_not_of("0123456789") + 1))}};
}

/// Lets the topic send to the queue, and keeps what others have put in the policy.
std::string policy_for(const route& to, const std::string& name, stage next, std::string_view old) {
  auto policy = parse_object(old).value_or(json::object{{"Version", "2012-10-17"}});
  json::array statements;
  for (const auto& other : statements_in(policy))
    if (!stage_of(other))
      statements.push_back(other);
  statements.emplace_back(json::object{
      {"Sid", fmt::format("{}{}", statement_ids.at(static_cast<std::size_t>(next)),
                          to.granted_at.time_since_epoch().count())},
      {"Effect", "Allow"},
      {"Principal", json::object{{"Service", "sns.amazonaws.com"}}},
      {"Action", "sqs:SendMessage"},
      {"Resource", to.arn_of(name)},
      {"Condition", json::object{{"ArnEquals", json::object{{"aws:SourceArn", to.topic()}}}}}});
  policy["Statement"] = std::move(statements);
  return json::serialize(policy);
}

/// A policy that was read may be a minute old, but a queue's name answers at once.
void heed_flag(route& to, const answer& flag) {
  flag.value({trouble::missing, trouble::denied});
  to.has_groups = flag.trouble == trouble::denied ? to.uses_topic() && !to.holds() : !!flag;
  if (to.has_groups && (!to.uses_topic() || to.holds())) {
    to.stage = stage::fan_out;
    to.granted_at = wall_now();
  }
}

} // namespace

std::string names::stem(const std::string& destination) {
  // A destination's queues must not pass for temporary ones.
  const auto start = readable(destination, 36);
  return (start + '-').starts_with(temporary_prefix) || start == "mailroom" ? '_' + start : start;
}

std::string names::plain(const std::string& destination) const {
  if (is_reply_channel(destination))
    return std::string{temporary_prefix} + digest(destination);
  const auto suffix = suffix_of(fifo, destination);
  if (readable(destination, longest_name - suffix.size()) == destination &&
      !looks_made_up(destination))
    return destination + suffix;
  return fmt::format("{}{}{}{}", stem(destination), digest_mark, digest(destination), suffix);
}

std::string names::of(const transports::group_spec& group) const {
  if (is_reply_channel(group.destination))
    return plain(group.destination);
  const auto own =
      digest(group.destination + '/' + group.name) + suffix_of(fifo, group.destination);
  if (group.temporary)
    return std::string{temporary_prefix} + own;
  return fmt::format("{}-{}{}{}", stem(group.destination), readable(group.name, 15), digest_mark,
                     own);
}

std::string names::flag(const std::string& destination) const {
  return fmt::format("{}-groups{}{}", stem(destination), digest_mark,
                     digest(plain(destination) + '/'));
}

std::string route::topic() const {
  constexpr std::string_view service = ":sqs:";
  auto same = arn;
  return same.replace(std::min(same.find(service), same.size()), service.size(), ":sns:");
}

std::string route::url_of(const std::string& name) const {
  return queue.substr(0, queue.rfind('/') + 1) + name;
}

std::string route::arn_of(const std::string& name) const {
  return arn.substr(0, arn.rfind(':') + 1) + name;
}

bool route::doubts_topic() const {
  // SNS may use a key only if that key's own policy says so, and AWS's default one does not.
  return uses_topic() && (has_kms_key || wall_now() < granted_at + policy_spread);
}

layout::layout(queue_service& queues, const settings& from)
    : queues_{queues}, aws_{queues.aws()}, names_{aws_.is_fifo()},
      lease_{transports::terms{from}.lease} {}

call layout::ask_route(const std::string& queue) const {
  return aws_.to_sqs("GetQueueAttributes", queue,
                     {{"AttributeNames", json::array{"Policy", "QueueArn", "KmsMasterKeyId"}}});
}

call layout::ask_flag(const std::string& destination) const {
  const auto name = names_.flag(destination);
  return aws_.to_sqs("GetQueueUrl", name, {{"QueueName", name}});
}

std::optional<route> layout::route_in(const std::string& queue, const answer& got, instant asked_at,
                                      std::optional<bool> made, instant by) {
  const auto& attributes = object_at(got.value({trouble::missing}), "Attributes");
  if (!got)
    return std::nullopt;
  route found{
      queue,   text_at(attributes, "QueueArn"), text_at(attributes, "Policy"), stage::direct, made,
      asked_at};
  found.has_kms_key = !text_at(attributes, "KmsMasterKeyId").empty();
  for (const auto& next : statements_in(parse_object(found.policy).value_or(json::object{}))) {
    if (const auto stated = stage_of(next)) {
      found.stage = *stated;
      found.granted_at = time_of(next);
      return found;
    }
  }
  // A policy needs the queue's ARN, so a new queue has none. One that others made has its reader.
  if (!found.made) {
    const auto tags = aws_.ask(aws_.to_sqs("ListQueueTags", queue), by);
    found.made = object_at(tags.value({trouble::denied}), "Tags").contains(made_tag);
  }
  found.stage = found.made == true ? stage::holding : stage::direct;
  return found;
}

std::optional<route> layout::find_route(const std::string& destination, instant by) {
  const auto queue = aws_.url_of(names_.plain(destination), by);
  const auto now = steady_now();
  return queue ? route_in(*queue, aws_.ask(ask_route(*queue), by), now, {}, by) : std::nullopt;
}

route layout::make_route(const std::string& destination, instant by) {
  if (auto found = find_route(destination, by))
    return *found;
  const auto name = names_.plain(destination);
  // Senders and listeners that disagree would never meet.
  if (const auto twin = sqs::names{!names_.fifo}.plain(destination); twin != name) {
    const auto got = aws_.ask(aws_.to_sqs("GetQueueUrl", twin, {{"QueueName", twin}}), by);
    if (got.value({trouble::missing, trouble::denied}); got)
      throw needs_repair{fmt::format(
          "there is no queue '{}', but there is '{}'; put fifo={} in the URL, or delete that queue",
          name, twin, !names_.fifo)};
  }
  create_queue(name, {{std::string{destination_tag}, destination}, {std::string{made_tag}, "true"}},
               nullptr, by);
  if (auto found = find_route(destination, by))
    return *found;
  throw unavailable{fmt::format("the new queue '{}' is not there yet; try again", name)};
}

std::vector<route> layout::routes_to(const std::vector<std::string>& destinations, instant by) {
  std::vector<route> routes(destinations.size());
  std::vector<std::size_t> stale;
  std::vector<call> calls;
  const auto now = steady_now();
  for (std::size_t index = 0; index < routes.size(); ++index) {
    const std::lock_guard guard{mutex_};
    if (const auto known = routes_.find(destinations[index]); known != routes_.end())
      routes[index] = known->second;
    if (!routes[index].queue.empty() && now > routes[index].read_at + stage_life) {
      stale.push_back(index);
      calls.push_back(ask_route(routes[index].queue));
      calls.push_back(ask_flag(destinations[index]));
    }
  }
  const auto answers = aws_.ask_all(calls, by);
  for (std::size_t asked = 0; asked < stale.size(); ++asked) {
    auto& old = routes[stale[asked]];
    old = route_in(old.queue, answers[2 * asked], now, old.made, by).value_or(route{});
    heed_flag(old, answers[2 * asked + 1]);
  }
  for (std::size_t index = 0; index < routes.size(); ++index) {
    if (routes[index].queue.empty()) {
      routes[index] = make_route(destinations[index], by);
      heed_flag(routes[index], aws_.ask(ask_flag(destinations[index]), by));
    }
    if (routes[index].doubts_topic() && !routes[index].subscribers)
      routes[index].subscribers = subscribers(routes[index], by);
    const std::lock_guard guard{mutex_};
    if (routes_.size() > most_routes)
      routes_.clear();
    routes_.insert_or_assign(destinations[index], routes[index]);
  }
  return routes;
}

void layout::drop_route(const std::string& destination) {
  const std::lock_guard guard{mutex_};
  routes_.erase(destination);
}

void layout::set_stage(survey& state, stage next, instant by) {
  auto& to = state.route;
  if (to.granted_at == timestamp{})
    to.granted_at = wall_now();
  to.policy = policy_for(to, state.name(), next, to.policy);
  aws_.ask(aws_.to_sqs("SetQueueAttributes", to.queue,
                       {{"Attributes", json::object{{"Policy", to.policy}}}}),
           by)
      .value();
  to.stage = next;
  drop_route(state.destination);
}

bool layout::exists(const std::string& name, instant by) {
  const auto got = aws_.ask(aws_.to_sqs("GetQueueUrl", name, {{"QueueName", name}}), by);
  got.value({trouble::missing});
  return static_cast<bool>(got);
}

bool layout::delete_queue(const std::string& name, instant by) {
  const auto queue = aws_.url_of(name, by);
  const auto got =
      queue ? aws_.ask(aws_.to_sqs("DeleteQueue", *queue), by) : answer{trouble::missing};
  got.value({trouble::missing});
  return static_cast<bool>(got);
}

void layout::create_queue(const std::string& name, const labels& tags, const route* fed_by,
                          instant by) {
  const auto retention = name.starts_with(temporary_prefix) ? seconds{std::chrono::hours{1}}
                                                            : queues_.limits().retention;
  json::object attributes{{"MessageRetentionPeriod", std::to_string(retention.count())},
                          {"MaximumMessageSize", std::to_string(largest_message)}};
  if (name.ends_with(fifo_suffix))
    attributes.insert({{"FifoQueue", "true"},
                       {"DeduplicationScope", "messageGroup"},
                       {"FifoThroughputLimit", "perMessageGroupId"}});
  if (fed_by != nullptr)
    attributes["Policy"] = policy_for(*fed_by, name, stage::fan_out, "");
  auto made = aws_.ask(
      aws_.to_sqs("CreateQueue", name,
                  {{"QueueName", name}, {"Attributes", attributes}, {"tags", object_of(tags)}}),
      by);
  if (made.trouble == trouble::denied)
    made.why = fmt::format("the region '{}' has no queue '{}'; check the region, or declare the "
                           "groups with more rights: {}",
                           aws_.region(), name, made.why);
  made.value({trouble::exists});
}

} // namespace mailroom::sqs
