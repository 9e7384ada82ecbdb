#include "messaging/tracing.hpp"

#include <algorithm>

namespace mailroom {
namespace {

thread_local const trace_context* scoped_trace = nullptr;
thread_local const detail::handled_trace* trace_being_handled = nullptr;

// What W3C Trace Context asks a vendor to pass on, at least.
constexpr std::size_t longest_trace_header = 512;

bool is_trace_header(std::string_view text) {
  return text.size() <= longest_trace_header &&
         std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

/// A later version may add fields, each after a dash.
bool is_traceparent(std::string_view text) {
  constexpr std::string_view shape = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char byte, char wanted) {
    return wanted == 'x' ? (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'f')
                         : byte == wanted;
  };
  const auto is_zero = [](std::string_view id) { return id.find_first_not_of('0') == id.npos; };
  return std::ranges::equal(text.substr(0, shape.size()), shape, fits) && is_trace_header(text) &&
         !text.starts_with("ff") && !is_zero(text.substr(3, 32)) && !is_zero(text.substr(36, 16)) &&
         (text.size() == shape.size() || (!text.starts_with("00") && text[shape.size()] == '-'));
}

trace_context checked(trace_context given) {
  if (!is_traceparent(given.parent))
    return {};
  if (!is_trace_header(given.state))
    given.state.clear();
  return given;
}

const trace_context* trace_of_this_thread() {
  if (scoped_trace != nullptr)
    return scoped_trace;
  return trace_being_handled != nullptr ? &trace_being_handled->context() : nullptr;
}

} // namespace

trace_context trace_of(const message& received) {
  return checked({std::string{received.header(traceparent_header).value_or("")},
                  std::string{received.header(tracestate_header).value_or("")}});
}

trace_context current_trace() {
  const auto* const trace = trace_of_this_thread();
  return trace != nullptr ? *trace : trace_context{};
}

trace_scope::trace_scope(trace_context context)
    : context_{checked(std::move(context))}, outer_{std::exchange(scoped_trace, &context_)} {}

trace_scope::~trace_scope() {
  scoped_trace = outer_;
}

namespace detail {

handled_trace::handled_trace(std::span<job* const> jobs) : jobs_{jobs} {
  trace_being_handled = this;
}

handled_trace::~handled_trace() {
  trace_being_handled = nullptr;
}

const trace_context& handled_trace::context() const {
  if (!context_) {
    auto first = trace_of(jobs_.front()->body());
    const bool is_shared = std::ranges::all_of(jobs_, [&](const job* next) {
      return next->body().header(traceparent_header) == first.parent;
    });
    context_ = is_shared ? std::move(first) : trace_context{};
  }
  return *context_;
}

std::optional<header_map> with_current_trace(const header_map& headers) {
  const auto* const trace = trace_of_this_thread();
  if (trace == nullptr || trace->parent.empty() || headers.contains(traceparent_header))
    return std::nullopt;
  auto traced = headers;
  traced.emplace(traceparent_header, trace->parent);
  if (!trace->state.empty())
    traced.emplace(tracestate_header, trace->state);
  return traced;
}

} // namespace detail
} // namespace mailroom
