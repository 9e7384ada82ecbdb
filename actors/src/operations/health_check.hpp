#pragma once

#include "operations/answer_desk.hpp"

#include <mailroom/health.hpp>

#include <array>

namespace mailroom::detail {

/// The three answers about health, in the shape of Spring Boot's.
class health_check {
public:
  health_check(runtime& owner, const answer_desk& desk) : owner_{owner}, desk_{desk} {}

  // These three wait for nothing.
  http_response liveness() const;
  http_response readiness() const;
  /// Causes name hosts and hold users' exception texts, so they are not for everyone.
  errand whole(bool with_causes);

private:
  /// An idle app would not notice that its broker has gone, so a check asks it something.
  struct probe {
    std::mutex mutex;
    std::optional<instant> running_since;
    instant answered{};
    std::string failure;
  };

  struct kept_answer {
    instant made{};
    std::string outage;
    http_response response;
  };

  void start_probe();
  /// Why the broker is down, or empty if it is up. Nothing while that is not yet known.
  std::optional<std::string> outage();
  const health& components();
  http_response render(const std::string& outage, bool with_causes);

  runtime& owner_;
  const answer_desk& desk_;
  const std::shared_ptr<probe> probe_ = std::make_shared<probe>();

  // The desk's own. Anyone may ask, so the work is shared among those who ask together.
  health components_;
  instant components_read_{};
  std::array<kept_answer, 2> answers_;
};

} // namespace mailroom::detail
