#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/duration.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace mailroom {

namespace detail {
class limiter_core;
class quota_core;
} // namespace detail

/// What a limit or a quota does when its store does not answer in time.
enum class on_outage { count_locally, deny };

enum class limit_by { client_ip, api_key, tenant };

/// Rates are written as `5/1m`. A check counts against all that are set, or against none.
struct limit_options {
  std::string rate{};         // For each client.
  std::string tenant_rate{};  // For each tenant.
  std::string service_rate{}; // For all callers together.
  limit_by by = limit_by::client_ip;
  std::optional<limit_by> fallback{}; // For a caller who lacks `by`. Without it, such are denied.
  on_outage outage = on_outage::count_locally;
  std::optional<duration> timeout{}; // `mailroom.limiter.timeout` if empty.
};

/// What a request says of who sent it.
struct caller {
  std::string_view address{};       // The IP address at the other end of the socket.
  std::string_view forwarded_for{}; // The X-Forwarded-For headers, joined by commas.
  std::string_view api_key{};
  std::string_view tenant{};
};

enum class limit_level { client, tenant, service, unidentified };

struct limit_decision {
  bool allowed = false;
  /// The level that keeps a denied caller waiting longest, or else has the least room left.
  limit_level level = limit_level::client;
  std::int64_t limit = 0;
  std::int64_t remaining = 0;
  duration retry_after{};
  bool degraded = false; // Decided without the store.

  explicit operator bool() const { return allowed; }
};

/// This replica's counts, for all limiters of one name.
struct limiter_stats {
  std::int64_t allowed = 0;
  std::int64_t denied = 0;
  std::int64_t fallbacks = 0; // Callers who were known only by `fallback`.
  std::int64_t degraded = 0;
};

/// A sliding window that replicas share. For any thread.
class rate_limiter {
public:
  explicit rate_limiter(std::shared_ptr<detail::limiter_core> core) : core_{std::move(core)} {}

  /// For a client that the program has identified itself. A cost of 0 only looks.
  limit_decision check(std::string_view key, std::int64_t cost = 1) const;
  limit_decision check(const caller& who, std::int64_t cost = 1) const;
  limiter_stats stats() const;

private:
  std::shared_ptr<detail::limiter_core> core_;
};

enum class quota_period { day, month };

struct quota_options {
  std::int64_t limit = 0;
  quota_period per = quota_period::day;
  std::string zone{}; // Whose midnight ends a period. UTC if empty.
  on_outage outage = on_outage::count_locally;
  std::optional<duration> timeout{}; // `mailroom.limiter.timeout` if empty.
};

struct quota_usage {
  std::int64_t used = 0; // Reservations included.
  std::int64_t remaining = 0;
  timestamp resets_at{};
  bool degraded = false; // Decided without the store.
};

/// A part of a quota, if it is true. It is refunded unless it is committed.
class reservation {
public:
  reservation(reservation&&) noexcept = default;
  reservation& operator=(reservation&&) = delete;
  ~reservation() { refund(); }

  explicit operator bool() const { return granted_; }
  const quota_usage& usage() const { return usage_; }

  /// Keeps what was reserved, or else `actual`, which may even go over the limit.
  void commit(std::optional<std::int64_t> actual = {});
  void refund() noexcept;

private:
  friend detail::quota_core;
  reservation() = default;

  std::shared_ptr<detail::quota_core> core_; // While it is open.
  std::string counter_;
  std::int64_t amount_ = 0;
  bool granted_ = false;
  quota_usage usage_;
};

/// An allowance for each key, by the calendar. For any thread.
class quota {
public:
  explicit quota(std::shared_ptr<detail::quota_core> core) : core_{std::move(core)} {}

  [[nodiscard]] reservation reserve(std::string_view key, std::int64_t amount = 1) const;
  quota_usage usage(std::string_view key) const { return reserve(key, 0).usage(); }

private:
  std::shared_ptr<detail::quota_core> core_;
};

} // namespace mailroom
