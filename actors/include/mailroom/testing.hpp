#pragma once

// For testing handlers and schedules with no server and no sleeps.

#include <mailroom/mailroom.hpp>

namespace mailroom::testing {

/// An app with a broker, a store and a database of its own. While it exists the clock of delays,
/// retries, expiry and schedules stands still for the whole process, so there is one at a time.
class harness {
public:
  static constexpr timestamp default_start{std::chrono::sys_days{std::chrono::year{2030} / 1 / 1}};

  explicit harness(const std::vector<settings::assignment>& changes = {},
                   timestamp start = default_start);
  ~harness();
  harness(const harness&) = delete;
  harness& operator=(const harness&) = delete;

  /// For the code under test to listen on and send through.
  mailroom::app& app();

  /// Sends, and runs until idle.
  template <class T>
  void deliver(std::string_view destination, const T& value, const send_options& options = {}) {
    app().send(destination, value, options);
    run_until_idle();
  }

  /// Starts the app if need be, and returns when nothing more can happen unless the clock moves
  /// or a deferred token is settled. Throws if that takes `mailroom.shutdown.timeout`.
  void run_until_idle();
  /// Moves the clock, and runs until idle at each time on the way at which something is due.
  void advance(duration by);
  timestamp now() const { return wall_now(); }

  /// All that has been sent there, in order, handled or not. `T` is a type that a handler can take.
  template <class T = std::string>
  std::vector<T> sent(std::string_view destination) {
    static_assert(!std::is_same_v<T, std::string_view>, "ask for std::string, which owns its text");
    std::vector<T> values;
    for (const auto& next : messages(destination))
      values.push_back(detail::value_of<T>(next, max_depth()));
    return values;
  }

  std::vector<message> dead_letters(std::string_view destination) {
    return app().dead_letters(destination).list();
  }

private:
  struct parts;

  std::vector<message> messages(std::string_view destination);
  std::size_t max_depth() const;

  std::unique_ptr<parts> parts_;
};

} // namespace mailroom::testing
