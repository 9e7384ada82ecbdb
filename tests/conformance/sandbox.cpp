#include "conformance/sandbox.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <cstdlib>
#include <random>
#include <thread>

namespace mailroom::test {
namespace {

std::string variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string unique_name() {
  std::random_device random;
  return "orders-" + std::to_string(std::uniform_int_distribution<std::uint64_t>{}(random));
}

template <class Status>
Status named(const std::vector<Status>& all, const std::string& name) {
  auto found = std::ranges::find(all, name, &Status::name);
  if (found == all.end())
    throw std::runtime_error{"status() does not list " + name};
  return *found;
}

} // namespace

bool same_texts::match(const texts& actual) const {
  return strict_ ? actual == expected_ : sorted(actual) == sorted(expected_);
}

std::string same_texts::describe() const {
  return (strict_ ? "are, in order, " : "are, in any order, ") +
         Catch::Detail::stringify(expected_);
}

sandbox::sandbox() : sandbox{variable_or("MAILROOM_MESSAGING_URL", "memory:conformance")} {}

sandbox::sandbox(std::string url)
    : orders{unique_name()}, url_{std::move(url)},
      previous_folder_{std::filesystem::current_path()} {
  std::filesystem::current_path(folder.path());
  transport_ = transports::open(with());
}

sandbox::~sandbox() {
  std::error_code ignored;
  std::filesystem::current_path(previous_folder_, ignored);
}

overrides sandbox::all_settings(overrides changes) const {
  changes.insert({
      {"messaging.url", url_},
      {"log.level", variable_or("MAILROOM_LOG_LEVEL", "off")},
      {"application.name", "workers"},
      {"messaging.timeout", "30s"},
      {"messaging.db.poll", "1m"},
      {"messaging.lease", "10m"},
      {"messaging.retry.backoff", "10ms"},
      // Past the deadline, so that no handler of a failing test outlives what it refers to.
      {"shutdown.timeout", "40s"},
  });
  return changes;
}

settings sandbox::with(const overrides& changes) const {
  settings::sources from;
  for (const auto& [name, value] : all_settings(changes))
    from.flags.emplace_back("mailroom." + name, value);
  return settings::load(from);
}

command sandbox::peer(const texts& args, const overrides& changes) const {
  command result{{MAILROOM_PEER_PROGRAM, orders}};
  result.args.insert(result.args.end(), args.begin(), args.end());
  for (const auto& [name, value] : all_settings(changes))
    result.args.emplace_back("--mailroom.").append(name).append("=").append(value);
  return result;
}

int sandbox::many(int count) {
  return std::getenv("SERVER_IS_SLOW") != nullptr ? count / 10 : count;
}

destination_status sandbox::status_of(app& any, const std::string& destination) const {
  if (std::getenv("SERVER_IS_SLOW") == nullptr)
    return named(any.status(), destination);
  // The status of all would take a request for each queue that earlier tests have left.
  const auto broker = link();
  auto status = named(broker->inspect(destination), destination);
  const auto dead = broker->inspect(dead_letters_of(destination));
  status.dead = dead.empty() ? 0 : dead.front().kept;
  return status;
}

group_status sandbox::group_of(app& any, const std::string& group) const {
  return named(status_of(any, orders).groups, group);
}

void sandbox::wait_until_drained(app& any, const std::string& group) const {
  eventually(group + " to finish every message", [&] {
    auto now = group_of(any, group);
    return now.ready.value_or(0) + now.in_flight.value_or(0) + now.waiting.value_or(0) == 0;
  });
}

bool sandbox::has_figures(app& any, const group_status& expected) const {
  if (!can().exact_status)
    return true;
  const auto now = group_of(any, expected.name.empty() ? "workers" : expected.name);
  return std::ranges::all_of(
      std::array{&group_status::ready, &group_status::in_flight, &group_status::waiting},
      [&](auto figure) { return !(expected.*figure) || now.*figure == expected.*figure; });
}

void sandbox::check_figures(app& any, const group_status& expected) const {
  CAPTURE(expected.ready.value_or(-1), expected.in_flight.value_or(-1),
          expected.waiting.value_or(-1));
  CHECK(has_figures(any, expected));
}

void sandbox::wait_for_figures(app& any, const group_status& expected) const {
  eventually("the group's figures", [&] { return has_figures(any, expected); });
}

void sandbox::check_dead(app& any, std::int64_t count) const {
  if (can().exact_status)
    CHECK(status_of(any, orders).dead == count);
  else
    eventually("the dead letters to be counted",
               [&] { return status_of(any, orders).dead.value_or(count) == count; });
}

std::string sandbox::largest_payload(const std::string& destination,
                                     const header_map& headers) const {
  const std::string most(16 << 20, 'p');
  const auto fits = [&](std::size_t size) {
    try {
      transport_->check_send(message_builder{destination}.build(
          {.id = std::string(200, 'i'), .payload = {most.data(), size}, .headers = &headers}));
      return true;
    } catch (const usage_error&) {
      return false;
    }
  };
  std::size_t size = 0;
  for (auto step = most.size(); step > 0 && size < most.size(); step /= 2)
    size += fits(size + step) ? step : 0;
  return most.substr(0, size);
}

std::unique_ptr<transports::connection> sandbox::link() const {
  auto opened = transport_->connect(steady_now() + deadline, [](const std::string&) {});
  opened->set_deadline(steady_now() + deadline);
  return opened;
}

texts sandbox::kept() const {
  const auto link = this->link();
  texts payloads;
  for (auto page = link->browse(orders, 0); !page.messages.empty();
       page = link->browse(orders, page.messages.back().position + 1))
    for (const auto& stored : page.messages)
      payloads.emplace_back(stored.body.payload());
  link->end_browse(orders);
  return payloads;
}

void eventually(const std::string& what, const std::function<bool()>& satisfied) {
  for (auto limit = steady_now() + deadline; !satisfied(); std::this_thread::sleep_for(3ms))
    if (steady_now() > limit)
      throw std::runtime_error{"waited in vain for " + what};
}

void wait_until_handled(const listener& by, std::int64_t count) {
  eventually(std::to_string(count) + " handled", [&] { return by.stats().handled >= count; });
}

void wait_until_retried(const listener& by, std::int64_t count) {
  eventually(std::to_string(count) + " retried", [&] { return by.stats().retried >= count; });
}

void wait_until_dead(const listener& by, std::int64_t count) {
  eventually(std::to_string(count) + " dead", [&] { return by.stats().dead >= count; });
}

void wait_until_idle(const listener& which, duration time) {
  eventually("the listener to idle", [&] { return which.idle_for() >= time; });
}

bool wait_for_stop(const std::stop_token& token) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, token, deadline, [] { return false; });
  return token.stop_requested();
}

std::function<void(const std::string&)> into(recorder<>& seen) {
  return [&seen](const std::string& payload) { seen.add(payload); };
}

texts numbered(const std::string& prefix, int count) {
  texts items;
  items.reserve(count);
  for (int number = 0; number < count; ++number)
    items.push_back(prefix + std::to_string(number));
  return items;
}

texts sorted(texts items) {
  std::ranges::sort(items);
  return items;
}

texts distinct(texts items) {
  items = sorted(std::move(items));
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return items;
}

texts starting_with(const std::string& prefix, texts items) {
  std::erase_if(items, [&](const std::string& item) { return !item.starts_with(prefix); });
  return items;
}

texts payloads_of(const std::vector<message>& messages) {
  texts payloads;
  payloads.reserve(messages.size());
  for (const auto& each : messages)
    payloads.emplace_back(each.payload());
  return payloads;
}

std::string error_of(const std::vector<message>& letters, std::string_view payload) {
  const auto found = std::ranges::find(letters, payload, &message::payload);
  return found == letters.end() ? "no such dead letter"
                                : std::string{found->header(error_header).value_or("")};
}

std::vector<outgoing<std::string>> interleaved(const texts& keys, int count) {
  std::vector<outgoing<std::string>> messages;
  for (int number = 0; number < count; ++number)
    for (const auto& key : keys)
      messages.push_back({key + std::to_string(number), {.key = key}});
  return messages;
}

} // namespace mailroom::test
