#include "client/host_list.hpp"

#include <mailroom/error.hpp>

#include <algorithm>

namespace mailroom::redis {

void host_list::add(const address& host) {
  const std::lock_guard lock{mutex_};
  if (std::ranges::count(hosts_, host) == 0)
    hosts_.push_back(host);
}

void host_list::move_to_back(const address& host) {
  const std::lock_guard lock{mutex_};
  std::erase(hosts_, host);
  hosts_.push_back(host);
}

void host_list::try_each(instant deadline,
                         const std::function<void(const address&, instant)>& attempt) {
  const auto hosts = [this] {
    const std::lock_guard lock{mutex_};
    return hosts_;
  }();
  std::exception_ptr failure;
  auto left = std::ssize(hosts);
  for (const auto& host : hosts) {
    try {
      const auto shares = std::min<std::ptrdiff_t>(left--, 3);
      return attempt(host, steady_now() + (deadline - steady_now()) / shares);
    } catch (const needs_repair&) {
      failure = std::current_exception();
    } catch (const unavailable&) {
      failure = failure ? failure : std::current_exception();
    }
    move_to_back(host);
  }
  std::rethrow_exception(failure);
}

} // namespace mailroom::redis
