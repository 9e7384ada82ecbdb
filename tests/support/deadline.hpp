#pragma once

#include <chrono>

namespace mailroom::test {

/// How long a test waits for a signal. Only a failing test waits this long.
inline constexpr std::chrono::milliseconds deadline = std::chrono::seconds{30};

} // namespace mailroom::test
