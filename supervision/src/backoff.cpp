#include <mailroom/backoff.hpp>

#include "jitter.hpp"

#include <algorithm>
#include <cmath>

namespace mailroom {

std::minstd_rand& detail::jitter_source() {
  thread_local std::minstd_rand source{std::random_device{}()};
  return source;
}

duration backoff::after(int failures) const {
  if (first <= duration::zero())
    return duration::zero();
  const auto grown =
      static_cast<double>(first.count()) * std::pow(multiplier, std::max(failures, 1) - 1);
  const auto longest = std::clamp<duration>(most, duration::zero(), unlimited);
  const auto full = std::min(static_cast<double>(longest.count()), grown);
  const auto cut =
      std::clamp(jitter, 0.0, 1.0) * std::uniform_real_distribution{}(detail::jitter_source());
  return duration{std::llround(full * (1 - cut))};
}

} // namespace mailroom
