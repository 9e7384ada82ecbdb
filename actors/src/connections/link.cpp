#include "connections/link.hpp"

#include <mailroom/error.hpp>

namespace mailroom::detail {

using namespace std::chrono_literals;

constexpr backoff reconnecting{.first = 20ms, .most = 2s};

void link_health::failed(const std::exception_ptr& failure, instant began) {
  // Counted from the start, so that a try which already waited out a timeout is repeated at once.
  retry_at_ = began + reconnecting.after(++failures_);
  place_.report(is_passing(failure) ? condition::down : condition::needs_repair, text_of(failure));
}

void link_health::succeeded() {
  if (std::exchange(failures_, 0) > 0)
    place_.report(condition::up);
}

bool is_passing(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const needs_repair&) {
    return false;
  } catch (const unavailable&) {
    return true;
  } catch (...) {
    return false;
  }
}

std::string text_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& thrown) {
    return thrown.what();
  } catch (...) {
    return "something that is not a std::exception was thrown";
  }
}

} // namespace mailroom::detail
