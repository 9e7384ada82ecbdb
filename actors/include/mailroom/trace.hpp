#pragma once

#include <mailroom/message.hpp>

#include <string>
#include <string_view>

namespace mailroom {

inline constexpr std::string_view traceparent_header = "traceparent";
inline constexpr std::string_view tracestate_header = "tracestate";

/// The two headers of W3C Trace Context. With no `parent` there is no trace.
struct trace_context {
  std::string parent{};
  std::string state{};
};

/// The context in a message's headers, if it is valid.
trace_context trace_of(const message& received);

/// That of the innermost trace_scope on this thread, or else of the message being handled.
trace_context current_trace();

/// While it lives, this thread's sends carry the context, unless they have a `traceparent` header
/// of their own. One that is not valid counts as no trace.
class trace_scope {
public:
  explicit trace_scope(trace_context context);
  ~trace_scope();
  trace_scope(const trace_scope&) = delete;
  trace_scope& operator=(const trace_scope&) = delete;

private:
  trace_context context_;
  const trace_context* outer_;
};

} // namespace mailroom
