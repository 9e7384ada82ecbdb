#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/message.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <optional>
#include <string>

namespace mailroom {

struct send_options {
  std::string key{};
  header_map headers{};
  std::string id{}; // Made up if empty.
  duration delay{};
  int priority = 0;                  // From 0 to 9; the higher goes first.
  std::optional<duration> expires{}; // Counted from the send.
};

struct request_options {
  std::string key{};
  header_map headers{};
  std::string id{}; // Made up if empty.
  int priority = 0;
  std::optional<duration> timeout{}; // `mailroom.messaging.request-timeout` if empty.
};

/// Each runs once, on the caller's thread or on one of mailroom's, and must neither block nor
/// throw. `failure` is null on success.
using send_callback = std::function<void(std::string_view id, const std::exception_ptr& failure)>;
using reply_callback = std::function<void(const message* reply, const std::exception_ptr& failure)>;

/// An element of a batch that has options of its own.
template <class T>
struct outgoing {
  T value;
  send_options options{};
};

template <class T>
outgoing(T) -> outgoing<T>;
template <class T>
outgoing(T, send_options) -> outgoing<T>;

/// What is left empty comes from the settings `mailroom.messaging.retry.*`.
struct retry_options {
  std::optional<int> max_attempts{}; // Or `unlimited`.
  std::optional<duration> backoff{};
  std::optional<double> multiplier{};
  std::optional<duration> max_backoff{};
  /// Says which exceptions are retried; the others go straight to the dead letters.
  std::function<bool(const std::exception&)> when{};
};

/// For `retry_options::when`: these types and those derived from them.
template <class... Exceptions>
bool only(const std::exception& thrown) {
  return (... || (dynamic_cast<const Exceptions*>(&thrown) != nullptr));
}

template <class... Exceptions>
bool all_but(const std::exception& thrown) {
  return !only<Exceptions...>(thrown);
}

/// `true` handles each id once a group. A header's name does so for each of its values, and goes by
/// the id where a message lacks it.
struct deduplication {
  deduplication(bool by_id = false) : by{by_id ? std::optional<std::string>{""} : std::nullopt} {}
  deduplication(const char* header) : by{header} {}
  deduplication(std::string header) : by{std::move(header)} {}

  std::optional<std::string> by; // The header, or empty for the id.
};

struct listen_options {
  std::string group{}; // `mailroom.messaging.group` if empty.
  int concurrency = 1;
  bool ordered = false;
  deduplication deduplicate{};
  retry_options retry{};
  std::optional<duration> timeout{};
  std::size_t batch_size = 100; // The most that a batch handler gets at once.
  /// In place of a group: sees every message kept, takes none from others, and leaves nothing
  /// behind, not even dead letters.
  bool watch = false;
};

inline constexpr timestamp earliest = timestamp::min();
inline constexpr timestamp latest = timestamp::max();

struct declare_options {
  std::string group{}; // `mailroom.messaging.group` if empty.
  timestamp from = earliest;
};

} // namespace mailroom
