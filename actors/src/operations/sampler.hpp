#pragma once

#include "fleet/quiet_link.hpp"
#include "operations/answer_desk.hpp"
#include "operations/overview.hpp"

namespace mailroom::detail {

/// The actor that looks at the broker, and only while someone wants to know. All who ask share its
/// looks, and it rests for several times as long as each took. Any thread may use it.
class sampler {
public:
  sampler(app& owner, const answer_desk& desk);

  void start();

  /// The last one made, or a blank one if no console was open. It is a sign that one is.
  http_response overview();
  errand history(std::string destination, std::string group);
  errand status();
  errand metrics();
  /// Something has changed that an open console should soon show.
  void hurry() { ask(urgent_rest); }

private:
  // So many times as long as the last look took.
  static constexpr int urgent_rest = 2;
  static constexpr int usual_rest = 10;

  /// Returns what tells that a look which began after this call has ended.
  std::function<bool()> ask(int rest);
  std::shared_ptr<const status_report> last_status();
  instant rested(int rest) const;
  instant step();
  status_report look();
  void show(const status_report& status, bool adds_history);

  app& app_;
  runtime& runtime_;
  const answer_desk& desk_;
  chore actor_;

  // The actor's own.
  quiet_link<transports::connection> broker_; // So that a long look holds up no call of the app's.
  deployment_view view_;
  rate_meter meter_;
  instant shown_at_{};

  std::mutex mutex_;
  instant watched_until_{};
  std::optional<int> rest_asked_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  instant ended_at_{};
  instant::duration took_{};
  std::shared_ptr<const status_report> status_;
  std::string overview_;
  flow_history history_;
};

} // namespace mailroom::detail
