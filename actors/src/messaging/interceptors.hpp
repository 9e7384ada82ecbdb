#pragma once

#include <mailroom/interceptor.hpp>

#include <memory>
#include <mutex>
#include <span>

namespace mailroom::detail {

/// An app's interceptors, which may be added to while it runs.
class interceptor_list {
public:
  using snapshot = std::shared_ptr<const std::vector<interceptor>>;

  void add(interceptor added) {
    const std::lock_guard lock{mutex_};
    auto longer = current_ ? *current_ : std::vector<interceptor>{};
    longer.push_back(std::move(added));
    current_ = std::make_shared<const std::vector<interceptor>>(std::move(longer));
  }

  /// Null while there are none.
  snapshot current() const {
    const std::lock_guard lock{mutex_};
    return current_;
  }

private:
  mutable std::mutex mutex_;
  snapshot current_;
};

/// Runs one member of each interceptor, the first outermost, around `innermost`.
template <class Wrapper, class Subject>
void run_wrapped(std::span<const interceptor> chain, Wrapper interceptor::*member, Subject& subject,
                 const proceed& innermost) {
  if (chain.empty())
    return innermost();
  const auto rest = [&] { run_wrapped(chain.subspan(1), member, subject, innermost); };
  if (const auto& wrapper = chain.front().*member)
    wrapper(subject, rest);
  else
    rest();
}

} // namespace mailroom::detail
