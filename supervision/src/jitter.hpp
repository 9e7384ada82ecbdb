#pragma once

#include <random>

namespace mailroom::detail {

/// What this thread's backoffs draw from. A simulation seeds it.
std::minstd_rand& jitter_source();

} // namespace mailroom::detail
