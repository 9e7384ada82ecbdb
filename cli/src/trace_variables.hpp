#pragma once

// Where OpenTelemetry has a process pass its trace to another.

#include <mailroom/trace.hpp>

#include <cstdlib>

namespace mailroom::cli {

inline constexpr const char* traceparent_variable = "TRACEPARENT";
inline constexpr const char* tracestate_variable = "TRACESTATE";

inline trace_context trace_in_environment() {
  const auto value_of = [](const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  return {value_of(traceparent_variable), value_of(tracestate_variable)};
}

} // namespace mailroom::cli
