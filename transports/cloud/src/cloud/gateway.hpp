#pragma once

#include <mailroom/clock.hpp>
#include <mailroom/error.hpp>
#include <mailroom/http/client.hpp>

#include <boost/json/value.hpp>

#include <atomic>
#include <span>

namespace mailroom::cloud {

namespace json = boost::json;

/// A reply may lack any field, so each of these gives an empty value for one that is not there.
std::string text_at(const json::object& fields, std::string_view name);
const json::object& object_at(const json::object& fields, std::string_view name);
const json::array& array_at(const json::object& fields, std::string_view name);
const json::object& as_object(const json::value& any);
std::optional<json::object> parse_object(std::string_view text);

/// Throttling, a server's error, or no connection.
bool is_worth_repeating(const http::reply& got);

enum class trouble {
  none,
  missing,
  exists,
  invalid,     // The request itself is at fault.
  denied,      // We are known, and may not.
  credentials, // We are not known.
  broken,      // Anything else that waiting will not end.
  outage,
};

struct answer {
  cloud::trouble trouble = trouble::none;
  std::string why{};
  json::object fields{};

  explicit operator bool() const { return trouble == trouble::none; }
  /// The fields. Throws unavailable or needs_repair after any trouble but those listed.
  const json::object& value(std::initializer_list<cloud::trouble> expected = {}) const;
};

struct call {
  std::string what; // For errors: the permission that it needs, and on what.
  http::request request;
  bool waits = false; // The service may hold it, so its time says nothing of the network.
};

/// The way to one cloud: its credentials, its errors, and many calls at once. Any thread may use
/// it.
class gateway {
public:
  explicit gateway(std::string ca_file) : http_{std::move(ca_file)} {}
  virtual ~gateway() = default;

  /// These try again after throttling and server errors, and with fresh credentials. They throw
  /// only if there are no credentials.
  answer ask(call wanted, instant by);
  std::vector<answer> ask_all(std::span<const call> wanted, instant by);

  /// One try, in the background. `by` is for the credentials; the request has its own timeout.
  void start(call wanted, instant by, std::function<void(http::reply)> done, std::stop_token stop);
  answer read(const call& asked, const http::reply& got);

  /// Throws unless there are credentials and, after an outage, the service answers again.
  void check(instant by);
  duration round_trip() const { return round_trip_; }

protected:
  http::client& client() { return http_; }
  /// Takes what a service says of an error, which may quote the request, and so the credentials.
  static std::string without(std::string said, std::initializer_list<std::string_view> secrets);

private:
  virtual void authorize(http::request& request, instant by) = 0;
  virtual void distrust_credentials() = 0;
  /// Of a reply that arrived whole. Its `why` needs no subject.
  virtual answer interpret(const http::reply& got) = 0;
  /// Any harmless call.
  virtual call probe() const = 0;
  /// Of what to check when the service cannot be reached.
  virtual std::string advice() const = 0;

  http::request prepare(call wanted, instant by);
  std::vector<answer> run(std::span<const call> wanted, instant by);

  http::client http_;
  std::atomic<duration> round_trip_{};
  std::atomic<bool> down_ = false;
};

/// Encodes a form or a query.
std::string form_of(const std::vector<std::pair<std::string, std::string>>& fields);

/// Waits, or throws unavailable with `why` if that would pass the deadline.
void rest(duration time, instant by, const std::string& why);

} // namespace mailroom::cloud
