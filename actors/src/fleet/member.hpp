#pragma once

#include "fleet/noticeboard.hpp"
#include "fleet/quiet_link.hpp"
#include "state/chore.hpp"

#include <mailroom/fleet.hpp>
#include <mailroom/settings.hpp>

#include <atomic>
#include <mutex>
#include <set>

namespace mailroom::detail {

/// How often an app reports while it is asked, on a board of that pace.
inline duration report_interval(duration pace) {
  return std::max<duration>(pace, std::chrono::seconds{2});
}

/// An app's part in its fleet. Once started, an actor reads the noticeboard, pauses what that says,
/// and reports to those who ask. Any thread may use it.
class fleet_member {
public:
  fleet_member(runtime& owner, transports::transport& broker, const settings& from);

  void start();
  /// Tells those who ask that the app is gone.
  void stop();

  /// Whether the group's listeners must start nothing: it is paused, or that is not known yet.
  bool holds(const transports::group_spec& group);
  bool is_learning();

  // These wait for the broker, on a link of their own.
  void order(const std::string& destination, const std::string& group, bool paused);
  std::vector<paused_group> paused();
  void post(const std::string& subject, notice posted, duration within);
  duration pace() const { return desk_->pace(); }

private:
  instant step();
  void look();
  void note_failure(const std::exception_ptr& failure);
  void report(bool is_last);
  void look_at_unsent();
  instant deadline() const;

  runtime& owner_;
  transports::transport& broker_;
  const bool enabled_;
  const duration timeout_;

  std::mutex desk_mutex_;
  const std::unique_ptr<noticeboard> desk_;

  // The actor's own.
  std::unique_ptr<noticeboard> board_;
  quiet_link<transports::connection> outlet_;
  std::map<std::string, timestamp> askers_; // Reply channels, and until when.
  instant look_at_{};
  instant report_at_{};
  instant look_at_unsent_at_{};
  instant learn_by_{};
  int failures_ = 0;
  bool has_warned_ = false;

  std::mutex mutex_;
  chore actor_;
  std::set<std::string> paused_; // Subjects.
  bool learning_ = enabled_;
  std::uint64_t orders_ = 0; // Given here. A reading that began before one is out of date.
  std::atomic<bool> is_asked_ = false;
  std::atomic<bool> leaving_ = false;
  std::promise<void> left_;
};

} // namespace mailroom::detail
