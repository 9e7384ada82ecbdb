#include "cloud/gateway.hpp"

#include "cloud/text.hpp"

#include <boost/json/parse.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>

namespace mailroom::cloud {
namespace {

constexpr std::size_t most_in_flight = 64;
// Ten messages of SQS with every character escaped, or a pull of Pub/Sub, fit easily.
constexpr std::size_t most_reply_bytes = 128 << 20;

/// What follows `start`, up to the first of `ends`.
std::string_view part_of(std::string_view text, std::string_view start, std::string_view ends) {
  text.remove_prefix(std::min(text.size(), text.find(start)));
  return text.substr(0, text.find_first_of(ends, start.size()));
}

/// Where replies wait for the thread that asked.
class arrivals {
public:
  struct arrival {
    std::size_t index;
    http::reply got;
    duration taken;
  };

  void add(arrival next) {
    const std::lock_guard lock{mutex_};
    waiting_.push_back(std::move(next));
    added_.notify_one();
  }

  arrival take() {
    std::unique_lock lock{mutex_};
    added_.wait(lock, [this] { return !waiting_.empty(); });
    auto next = std::move(waiting_.front());
    waiting_.pop_front();
    return next;
  }

private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<arrival> waiting_;
};

} // namespace

bool is_worth_repeating(const http::reply& got) {
  // Only an error's code counts, since its text may quote the user's names.
  const auto says = [&](std::string_view field, std::string_view word) {
    return part_of(got.body, field, ",}<").find(word) != std::string_view::npos;
  };
  // AWS throttles with 400, and Google aborts with 409 what met another change.
  return http::is_transient(got) ||
         (got.status / 100 == 4 && (says("\"__type\"", "Throttl") || says("<Code>", "Throttl"))) ||
         (got.status == 409 && says("\"status\"", "ABORTED"));
}

std::string text_at(const json::object& fields, std::string_view name) {
  const auto* const found = fields.if_contains(name);
  if (found != nullptr && found->is_int64())
    return std::to_string(found->get_int64());
  if (found != nullptr && found->is_bool())
    return found->get_bool() ? "true" : "false";
  return found != nullptr && found->is_string() ? std::string{found->get_string()} : std::string{};
}

const json::object& as_object(const json::value& any) {
  static const json::object none;
  return any.is_object() ? any.get_object() : none;
}

const json::object& object_at(const json::object& fields, std::string_view name) {
  static const json::value none;
  const auto* const found = fields.if_contains(name);
  return as_object(found != nullptr ? *found : none);
}

const json::array& array_at(const json::object& fields, std::string_view name) {
  static const json::array none;
  const auto* const found = fields.if_contains(name);
  return found != nullptr && found->is_array() ? found->get_array() : none;
}

std::optional<json::object> parse_object(std::string_view text) {
  json::error_code failure;
  auto parsed = json::parse(text, failure);
  return parsed.is_object() ? std::optional{std::move(parsed.get_object())} : std::nullopt;
}

const json::object& answer::value(std::initializer_list<cloud::trouble> expected) const {
  if (*this || std::ranges::count(expected, trouble) > 0)
    return fields;
  // What is missing is made again by the next try.
  if (trouble == trouble::outage || trouble == trouble::missing)
    throw unavailable{why};
  throw needs_repair{why};
}

http::request gateway::prepare(call wanted, instant by) {
  authorize(wanted.request, by);
  wanted.request.most_reply_bytes = most_reply_bytes;
  return std::move(wanted.request);
}

void gateway::start(call wanted, instant by, std::function<void(http::reply)> done,
                    std::stop_token stop) {
  http_.start(prepare(std::move(wanted), by), std::move(done), std::move(stop));
}

answer gateway::read(const call& asked, const http::reply& got) {
  // All that a call which waits has found, when its time is up, is nothing.
  if (asked.waits &&
      (got.fault == http::fault::cancelled || (got.fault == http::fault::timed_out && got.sent)))
    return {};
  answer result;
  if (got.fault == http::fault::none) {
    result = interpret(got);
    if (!result && is_worth_repeating(got))
      result.trouble = trouble::outage;
  } else {
    const bool passes = got.fault != http::fault::untrusted && got.fault != http::fault::unusable;
    result = {passes ? trouble::outage : trouble::broken, fmt::format("{}; {}", got.why, advice())};
  }
  down_ = result.trouble == trouble::outage;
  if (result.trouble == trouble::credentials)
    distrust_credentials();
  if (result.trouble == trouble::denied)
    result.why = fmt::format("permission denied for {}; grant it: {}", asked.what, result.why);
  else if (!result)
    result.why = fmt::format("{} failed: {}", asked.what, result.why);
  return result;
}

std::vector<answer> gateway::run(std::span<const call> wanted, instant by) {
  std::vector<answer> answers(wanted.size());
  const auto replies = std::make_shared<arrivals>();
  std::optional<answer> outage;
  for (std::size_t started = 0, ended = 0; ended < wanted.size(); ++ended) {
    for (; !outage && started < std::min(wanted.size(), ended + most_in_flight); ++started) {
      auto request = prepare(wanted[started], by);
      const auto now = steady_now();
      request.timeout = std::min(request.timeout, std::chrono::ceil<duration>(by - now));
      request.retry_when = is_worth_repeating;
      http_.start(std::move(request), [replies, started, now](http::reply got) {
        replies->add({started, std::move(got), std::chrono::ceil<duration>(steady_now() - now)});
      });
    }
    if (outage && ended == started) {
      answers[started++] = *outage;
      continue;
    }
    const auto [index, got, taken] = replies->take();
    answers[index] = read(wanted[index], got);
    // The caller's time ran out, and not the call's own.
    if (got.fault == http::fault::timed_out && answers[index] &&
        taken < wanted[index].request.timeout)
      answers[index] = {trouble::outage, wanted[index].what + " did not end in time; raise "
                                                              "mailroom.messaging.timeout"};
    if (answers[index].trouble == trouble::outage)
      outage = answers[index];
    else if (!wanted[index].waits)
      round_trip_ = (round_trip() * 3 + taken + duration{3}) / 4;
  }
  return answers;
}

std::vector<answer> gateway::ask_all(std::span<const call> wanted, instant by) {
  auto answers = run(wanted, by);
  std::vector<call> again;
  for (std::size_t index = 0; index < wanted.size(); ++index)
    if (answers[index].trouble == trouble::credentials)
      again.push_back(wanted[index]);
  auto later = run(again, by);
  auto next = later.begin();
  for (auto& first : answers)
    if (first.trouble == trouble::credentials)
      first = std::move(*next++);
  return answers;
}

answer gateway::ask(call wanted, instant by) {
  return std::move(ask_all({&wanted, 1}, by).front());
}

void gateway::check(instant by) {
  if (down_)
    ask(probe(), by).value({trouble::missing, trouble::denied});
  else
    prepare(probe(), by);
}

std::string gateway::without(std::string said, std::initializer_list<std::string_view> secrets) {
  for (const auto secret : secrets)
    for (auto at = said.find(secret); !secret.empty() && at != std::string::npos;
         at = said.find(secret, at + 3))
      said.replace(at, secret.size(), "***");
  constexpr std::size_t enough = 400;
  said.resize(std::min({said.size(), said.find('\n'), enough}));
  std::ranges::replace_if(
      said, [](unsigned char byte) { return byte < ' ' || byte >= 0x7f; }, '?');
  return said;
}

std::string form_of(const std::vector<std::pair<std::string, std::string>>& fields) {
  std::string form;
  for (const auto& [name, value] : fields)
    form.append(form.empty() ? "" : "&").append(name).append("=").append(http::escape(value));
  return form;
}

void rest(duration time, instant by, const std::string& why) {
  if (steady_now() + time > by)
    throw unavailable{why};
  std::this_thread::sleep_for(time);
}

} // namespace mailroom::cloud
