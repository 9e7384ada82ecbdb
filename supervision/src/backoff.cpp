#include <mailroom/backoff.hpp>

#include <algorithm>
#include <cmath>
#include <random>

namespace mailroom {

duration backoff::after(int failures) const {
  if (first <= duration::zero())
    return duration::zero();
  thread_local std::minstd_rand random{std::random_device{}()};
  const auto grown =
      static_cast<double>(first.count()) * std::pow(multiplier, std::max(failures, 1) - 1);
  const auto longest = std::clamp<duration>(most, duration::zero(), unlimited);
  const auto full = std::min(static_cast<double>(longest.count()), grown);
  const auto cut = std::clamp(jitter, 0.0, 1.0) * std::uniform_real_distribution{}(random);
  return duration{std::llround(full * (1 - cut))};
}

} // namespace mailroom
