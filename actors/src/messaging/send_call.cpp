#include <mailroom/detail/send_call.hpp>

#include "runtime.hpp"

#include <mailroom/error.hpp>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

// A long batch goes in parts of this size, which bounds its memory.
constexpr std::size_t bytes_a_part = 2 << 20;
// About what a message takes beyond its payload.
constexpr std::size_t overhead = 80;

struct queued_send {
  std::future<std::string> id;
  instant deadline;
};

queued_send enqueue(request_queue& sends, const std::string& destination,
                    std::vector<message> messages) {
  auto result = std::make_shared<std::promise<std::string>>();
  auto id = result->get_future();
  request added{.done = [result, last = messages.back()](const std::exception_ptr& failure,
                                                         std::vector<transports::refusal> refused) {
    if (failure)
      result->set_exception(failure);
    else if (!refused.empty())
      result->set_exception(std::make_exception_ptr(error{refused.front().why}));
    else
      result->set_value(std::string{last.id()});
  }};
  for (const auto& next : messages)
    added.bytes += next.packed().size();
  added.publication = {destination, std::move(messages)};
  return {std::move(id), sends.push_when_room(std::move(added))};
}

} // namespace

send_call::send_call(runtime& owner, std::string_view destination)
    : owner_{owner}, interceptors_{owner.interceptors.current()},
      max_depth_{owner.checks.json_depth()}, drafts_{owner.checks.destination(destination), {}},
      builder_{drafts_.destination} {}

void send_call::add_payload(std::string_view payload, const send_options& options) {
  if (gathered_bytes_ >= bytes_a_part)
    send_and_wait();
  gathered_bytes_ += payload.size() + options.key.size() + overhead;
  for (const auto& [name, value] : options.headers)
    gathered_bytes_ += name.size() + value.size();

  if (!interceptors_)
    return pack(payload, options);
  auto& draft = drafts_.messages.emplace_back(outgoing{std::string{payload}, options});
  if (draft.options.id.empty())
    draft.options.id = ids_.next();
  last_id_ = draft.options.id;
}

void send_call::pack(std::string_view payload, const send_options& options) {
  owner_.checks.message(drafts_.destination, payload, options, owner_.capabilities);
  message_parts parts{.id = options.id.empty() ? ids_.next() : options.id,
                      .key = options.key,
                      .payload = payload,
                      .headers = &options.headers,
                      .priority = options.priority};
  if (options.delay > 0ms || options.expires) {
    // Rounded up, so that a delay is never cut short.
    const auto now = wall_now() + 1ms;
    if (options.delay > 0ms)
      parts.due_at = now + options.delay;
    if (options.expires)
      parts.expires_at = now + *options.expires;
  }
  packed_.push_back(builder_.build(parts));
}

void send_call::intercept(const proceed& send) {
  const auto pack_and_send = [&] {
    for (const auto& draft : drafts_.messages)
      pack(draft.value, draft.options);
    if (!packed_.empty())
      send();
  };
  if (drafts_.messages.empty())
    pack_and_send();
  else
    run_wrapped(*interceptors_, &interceptor::send, drafts_, [&] {
      packed_.clear();
      pack_and_send();
    });
  drafts_.messages.clear();
  gathered_bytes_ = 0;
}

void send_call::send_and_wait() {
  intercept([this] {
    auto queued = enqueue(owner_.sends, drafts_.destination, std::exchange(packed_, {}));
    // The connection keeps to the deadline and knows the cause, unless the system itself hangs.
    if (queued.id.wait_until(queued.deadline + 100ms) == std::future_status::timeout)
      std::rethrow_exception(owner_.sends.timed_out());
    last_id_ = queued.id.get();
  });
}

std::string send_call::finish() {
  send_and_wait();
  return std::move(last_id_);
}

std::future<std::string> send_call::finish_async() {
  std::future<std::string> id;
  intercept([&] {
    try {
      id = enqueue(owner_.sends, drafts_.destination, std::exchange(packed_, {})).id;
    } catch (const unavailable&) {
      std::promise<std::string> no_room;
      no_room.set_exception(std::current_exception());
      id = no_room.get_future();
    }
  });
  if (id.valid())
    return id;
  std::promise<std::string> dropped;
  dropped.set_value(last_id_);
  return dropped.get_future();
}

} // namespace mailroom::detail
