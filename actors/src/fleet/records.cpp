#include "fleet/records.hpp"

#include <mailroom/error.hpp>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>

namespace mailroom::detail {
namespace stored {
namespace {

namespace json = boost::json;

constexpr std::int64_t version = 1;

// Stored names: never give one another meaning.

template <class T, class Visit>
void members_of(T& it, Visit member) {
  using plain = std::remove_const_t<T>;
  if constexpr (std::same_as<plain, notice>) {
    member("time", it.time);
    member("stands", it.stands);
  } else if constexpr (std::same_as<plain, bulletin>) {
    member("last", it.is_last);
    member("id", it.report.id);
    member("application", it.report.application);
    member("host", it.report.host);
    member("pid", it.report.pid);
    member("release", it.report.version);
    member("phase", it.report.phase);
    member("started", it.report.started);
    member("reported", it.report.reported);
    member("components", it.report.health.components);
    member("listeners", it.report.listeners);
    member("senders", it.report.senders);
    member("schedules", it.report.schedules);
    member("outbox", it.report.unsent.outbox);
    member("spool", it.report.unsent.spool);
  } else if constexpr (std::same_as<plain, component>) {
    member("path", it.path);
    member("state", it.state);
    member("cause", it.cause);
    member("restarts", it.restarts);
  } else if constexpr (std::same_as<plain, listener_report>) {
    member("destination", it.destination);
    member("group", it.group);
    member("concurrency", it.concurrency);
    member("paused", it.paused);
    member("running", it.running);
    member("handled", it.stats.handled);
    member("retried", it.stats.retried);
    member("dead", it.stats.dead);
    member("expired", it.stats.expired);
    member("duplicates", it.stats.duplicates);
    member("calls", it.times.calls);
    member("call_ns", it.times.total);
  } else if constexpr (std::same_as<plain, sender_report>) {
    member("destination", it.destination);
    member("sent", it.sent);
    member("failed", it.failed);
  } else if constexpr (std::same_as<plain, schedule_report>) {
    member("name", it.name);
    member("timing", it.timing);
    member("running", it.running);
    member("last", it.last);
    member("next", it.next);
    member("error", it.last_error);
  } else {
    member("depth", it.depth);
    member("oldest_ms", it.oldest);
  }
}

constexpr std::array<std::string_view, 3> names_of(app_phase) {
  return {"starting", "running", "draining"};
}

constexpr std::array<std::string_view, 5> names_of(condition) {
  return {"up", "restarting", "down", "needs_repair", "failed"};
}

template <class T>
json::value written(const T& it) {
  if constexpr (std::is_integral_v<T> || std::same_as<T, std::string>) {
    return json::value(it);
  } else if constexpr (std::is_enum_v<T>) {
    return json::value(names_of(it).at(static_cast<std::size_t>(it)));
  } else if constexpr (std::same_as<T, timestamp>) {
    return written(it.time_since_epoch());
  } else if constexpr (requires { it.count(); }) {
    return written(it.count());
  } else if constexpr (requires { it.has_value(); }) {
    return it ? written(*it) : json::value();
  } else if constexpr (std::ranges::range<T>) {
    json::array all;
    all.reserve(it.size());
    for (const auto& next : it)
      all.push_back(written(next));
    return all;
  } else {
    json::object all;
    members_of(it, [&](std::string_view name, const auto& member) { all[name] = written(member); });
    return all;
  }
}

/// Leaves `it` as it is for a value of another type.
template <class T>
void read(const json::value& from, T& it) {
  if constexpr (std::same_as<T, bool>) {
    it = from.is_bool() ? from.get_bool() : it;
  } else if constexpr (std::is_integral_v<T>) {
    // So that a step beyond it does not overflow.
    constexpr std::int64_t most = std::numeric_limits<T>::max() / 2;
    if (from.is_int64())
      it = static_cast<T>(std::clamp<std::int64_t>(from.get_int64(), 0, most));
  } else if constexpr (std::same_as<T, std::string>) {
    if (from.is_string())
      it.assign(from.get_string().data(), from.get_string().size());
  } else if constexpr (std::is_enum_v<T>) {
    std::string name;
    read(from, name);
    const auto names = names_of(it);
    if (const auto found = std::ranges::find(names, name); found != names.end())
      it = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, timestamp>) {
    duration since{};
    read(from, since);
    it = timestamp{since};
  } else if constexpr (requires { it.count(); }) {
    auto count = it.count();
    read(from, count);
    it = T{count};
  } else if constexpr (requires { it.has_value(); }) {
    if (!from.is_null())
      read(from, it.emplace());
  } else if constexpr (std::ranges::range<T>) {
    const auto count = from.is_array() ? from.get_array().size() : 0;
    if constexpr (requires { it.resize(count); })
      it.resize(count);
    for (std::size_t index = 0; index < std::min(count, it.size()); ++index)
      read(from.get_array()[index], it[index]);
  } else if (const auto* const members = from.if_object()) {
    members_of(it, [&](std::string_view name, auto& member) {
      if (const auto* const found = members->if_contains(name))
        read(*found, member);
    });
  }
}

std::string sealed(std::string_view name, json::value content) {
  json::object record;
  record["version"] = version;
  record[name] = std::move(content);
  return json::serialize(record);
}

std::optional<json::object> opened(std::string_view name, std::string_view text) {
  json::error_code failure;
  json::parse_options options;
  options.allow_invalid_utf8 = true; // The text of an exception is any bytes.
  auto parsed = json::parse(text, failure, {}, options);
  if (!parsed.is_object())
    return std::nullopt;
  auto& record = parsed.get_object();
  std::int64_t found = 0;
  read(record["version"], found);
  if (found > version)
    throw needs_repair{"a later mailroom has written the fleet's records; upgrade this program"};
  auto* const content = record[name].if_object();
  return content != nullptr ? std::optional{std::move(*content)} : std::nullopt;
}

} // namespace
} // namespace stored

std::string record_of(const notices& board) {
  boost::json::object all;
  for (const auto& [subject, posted] : board)
    all[subject] = stored::written(posted);
  return stored::sealed("notices", std::move(all));
}

std::optional<notices> notices_in(std::string_view record) {
  const auto all = stored::opened("notices", record);
  if (!all)
    return std::nullopt;
  notices board;
  for (const auto& next : *all)
    stored::read(next.value(), board[std::string(next.key().data(), next.key().size())]);
  return board;
}

std::string record_of(const bulletin& sent) {
  return stored::sealed("instance", stored::written(sent));
}

std::optional<bulletin> bulletin_in(std::string_view record) {
  bulletin found;
  if (auto members = stored::opened("instance", record))
    stored::read(boost::json::value(std::move(*members)), found);
  return found.report.id.empty() ? std::nullopt : std::optional{std::move(found)};
}

} // namespace mailroom::detail
