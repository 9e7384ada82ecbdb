#pragma once

#include "messaging/job.hpp"

#include <mailroom/trace.hpp>

#include <optional>
#include <span>

namespace mailroom::detail {

/// While it lives, this thread's trace is the one that all the jobs share, if they do. Their
/// headers are read only if someone asks.
class handled_trace {
public:
  explicit handled_trace(std::span<job* const> jobs);
  ~handled_trace();
  handled_trace(const handled_trace&) = delete;
  handled_trace& operator=(const handled_trace&) = delete;

  const trace_context& context() const;

private:
  std::span<job* const> jobs_;
  mutable std::optional<trace_context> context_;
};

/// Empty if the headers need no change.
std::optional<header_map> with_current_trace(const header_map& headers);

} // namespace mailroom::detail
