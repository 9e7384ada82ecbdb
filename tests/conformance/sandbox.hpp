#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include <catch2/catch.hpp>

#include <mailroom/backend.hpp>
#include <mailroom/mailroom.hpp>

#include "support/process.hpp"
#include "support/recorder.hpp"
#include "support/scratch.hpp"

namespace mailroom::test {

using namespace std::chrono_literals;
using Catch::Contains;

using texts = std::vector<std::string>;

/// Settings by their name after `mailroom.`.
using overrides = std::map<std::string, std::string>;

/// For tests in which leases lapse, or that need the poll for another reason.
inline const overrides short_lease{{"messaging.lease", "300ms"}, {"messaging.db.poll", "20ms"}};

/// Equal texts, and if `strict`, in the same order.
class same_texts : public Catch::MatcherBase<texts> {
public:
  same_texts(texts expected, bool strict) : expected_{std::move(expected)}, strict_{strict} {}

  bool match(const texts& actual) const override;
  std::string describe() const override;

private:
  texts expected_;
  bool strict_;
};

/// One test's share of the back end at MAILROOM_MESSAGING_URL: destinations that no other test
/// uses, and an empty working folder, in which a relative file name is a new database.
class sandbox {
public:
  sandbox();
  explicit sandbox(std::string url);
  ~sandbox();

  /// Retries are quick. The poll and the lease are so long that a test fails if it relies on one.
  settings with(const overrides& changes = {}) const;

  /// Runs peer.cpp with the same settings, on `orders`.
  command peer(const texts& args, const overrides& changes = {}) const;

  transports::capabilities can() const { return transport_->capabilities(); }

  /// These, and in this order where the back end keeps one across keys.
  same_texts in_turn(texts expected) const { return {std::move(expected), can().total_order}; }
  /// A large count, or a tenth of it where the server's script sets SERVER_IS_SLOW.
  static int many(int count);

  destination_status status_of(app& any, const std::string& destination) const;
  /// Of `orders`, as are the rest.
  group_status group_of(app& any, const std::string& group = "workers") const;
  /// As far as the broker tells, so wait first for what the test goes on to check.
  void wait_until_drained(app& any, const std::string& group = "workers") const;
  /// Compares those of `ready`, `in_flight` and `waiting` that are given, where status is exact.
  void check_figures(app& any, const group_status& expected) const;
  void wait_for_figures(app& any, const group_status& expected) const;
  /// Unless the broker cannot count them.
  void check_dead(app& any, std::int64_t count) const;
  /// The largest that may be sent beside these headers.
  std::string largest_payload(const std::string& destination, const header_map& headers) const;
  /// Straight to the back end.
  std::unique_ptr<transports::connection> link() const;
  /// The payloads that a first group would get, and with `late_groups`, any new one.
  texts kept() const;

  const scratch folder;
  const std::string orders;

private:
  bool has_figures(app& any, const group_status& expected) const;
  overrides all_settings(overrides changes) const;

  std::string url_;
  std::filesystem::path previous_folder_;
  // Keeps a back end that is not durable alive between the apps of a test.
  std::unique_ptr<transports::transport> transport_;
};

/// Holds handlers until the test lets them go.
class gate {
public:
  void open() { opened_.add(1); }
  void wait() const { opened_.wait_for_count(1); }

private:
  recorder<int> opened_;
};

/// For the figures that give no signal when they change. Throws at the deadline.
void eventually(const std::string& what, const std::function<bool()>& satisfied);

void wait_until_handled(const listener& by, std::int64_t count);
void wait_until_retried(const listener& by, std::int64_t count);
void wait_until_dead(const listener& by, std::int64_t count);
void wait_until_idle(const listener& which, duration time);

/// False if the deadline came first.
bool wait_for_stop(const std::stop_token& token);

/// A handler that records each payload.
std::function<void(const std::string&)> into(recorder<>& seen);

/// `prefix0`, `prefix1`, and so on.
texts numbered(const std::string& prefix, int count);
texts sorted(texts items);
texts distinct(texts items);
texts starting_with(const std::string& prefix, texts items);
texts payloads_of(const std::vector<message>& messages);
/// Of the dead letter with this payload.
std::string error_of(const std::vector<message>& letters, std::string_view payload);

/// Each key's `numbered` messages, taking turns.
std::vector<outgoing<std::string>> interleaved(const texts& keys, int count);

} // namespace mailroom::test
