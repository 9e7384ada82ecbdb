#pragma once

#include "fleet/noticeboard.hpp"
#include "state/chore.hpp"

#include <mailroom/fleet.hpp>

#include <map>
#include <mutex>

namespace mailroom::detail {

class dispatcher;

/// Asks the fleet for reports for as long as someone here wants them, and keeps the last of each
/// app. Nothing is opened before that. Any thread may use it.
class roll_call {
public:
  explicit roll_call(runtime& owner) : owner_{owner} {}

  /// Those heard from lately, which may include this app. It never waits for the broker.
  std::vector<instance_report> present();
  void stop();

private:
  struct heard {
    instance_report report;
    bool is_gone = false;
    instant good_until{};
  };

  instant step();
  void open_channel();
  void post(notice request, duration within);
  void accept(std::string_view record);
  void drop_silent();

  runtime& owner_;

  // The actor's own, until it has ended.
  std::shared_ptr<dispatcher> channel_;
  timestamp asked_until_{};
  bool has_warned_ = false;

  std::mutex mutex_;
  chore actor_;
  bool is_wanted_ = false; // Since the request was last posted.
  instant renew_at_{};
  instant drop_at_{};
  bool stopped_ = false;
  std::map<std::string, heard> heard_;
};

} // namespace mailroom::detail
