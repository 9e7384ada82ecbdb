#include <mailroom/detail/send_call.hpp>

#include "messaging/compression.hpp"
#include "messaging/tracing.hpp"
#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/error.hpp>

namespace mailroom::detail {

struct queued_send {
  std::future<std::string> id;
  instant deadline;
};

namespace {

using namespace std::chrono_literals;

// A long batch goes in parts of this size, which bounds its memory.
constexpr std::size_t bytes_a_part = 2 << 20;
// About what a message takes beyond its payload.
constexpr std::size_t overhead = 80;

// The least time that a send is given to be confirmed, however long it waited for room.
constexpr duration least_wait = 100ms;

/// For messages that `gate`, if any, has admitted.
send_callback leaving(const std::shared_ptr<backlog_gate>& gate, std::size_t count,
                      send_callback then) {
  if (!gate)
    return then;
  return [gate, count, then = std::move(then)](std::string_view id,
                                               const std::exception_ptr& failure) {
    gate->leave(count);
    then(id, failure);
  };
}

request as_request(transports::publication part, instant deadline, send_callback then) {
  request made{.done =
                   [then = std::move(then),
                    last = part.messages.back()](const std::exception_ptr& failure,
                                                 std::vector<transports::refusal> refused) {
                     then(last.id(), failure || refused.empty()
                                         ? failure
                                         : std::make_exception_ptr(error{refused.front().why}));
                   },
               .deadline = deadline};
  for (const auto& next : part.messages)
    made.bytes += next.packed().size();
  made.publication = std::move(part);
  return made;
}

std::pair<send_callback, std::future<std::string>> promised_id() {
  auto result = std::make_shared<std::promise<std::string>>();
  return {[result](std::string_view id, const std::exception_ptr& failure) {
            if (failure)
              result->set_exception(failure);
            else
              result->set_value(std::string{id});
          },
          result->get_future()};
}

queued_send enqueue(request_queue& sends, transports::publication part, instant deadline,
                    const std::shared_ptr<backlog_gate>& gate) {
  auto [then, id] = promised_id();
  auto on_end = leaving(gate, part.messages.size(), std::move(then));
  sends.push_when_room(as_request(std::move(part), deadline, std::move(on_end)));
  return {std::move(id), deadline};
}

/// For a send that has waited for room.
instant later_deadline(instant first, const request_queue& sends) {
  return std::max(first, steady_now() + std::min(least_wait, sends.timeout()));
}

std::string wait_for(queued_send queued, const request_queue& sends) {
  // The connection keeps to the deadline and knows the cause, unless the system itself hangs.
  if (queued.id.wait_until(queued.deadline + least_wait) == std::future_status::timeout)
    std::rethrow_exception(sends.timed_out());
  return queued.id.get();
}

} // namespace

send_call::send_call(runtime& owner, std::string_view destination, send_sink* sink)
    : owner_{owner}, sink_{sink != nullptr ? sink : open_transaction::of(owner)},
      uses_spool_{owner.spool.has_value()}, interceptors_{owner.interceptors.current()},
      max_depth_{owner.checks.json_depth()}, drafts_{owner.checks.destination(destination), {}},
      outlet_{owner.outlets.find(drafts_.destination)}, builder_{drafts_.destination} {}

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
  const auto traced = with_current_trace(options.headers);
  if (traced)
    parts.headers = &*traced;
  if (options.delay > 0ms || options.expires) {
    const auto now = wall_now_rounded_up();
    if (options.delay > 0ms)
      parts.due_at = now + options.delay;
    if (options.expires)
      parts.expires_at = now + *options.expires;
  }
  auto packed = outlet_ && outlet_->compresses ? build_compressed(builder_, parts, compressed_)
                                               : builder_.build(parts);
  owner_.transport().check_send(packed);
  packed_.push_back(std::move(packed));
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

queued_send send_call::enqueue_packed() {
  auto messages = std::exchange(packed_, {});
  if (sink_ != nullptr) {
    std::promise<std::string> id;
    id.set_value(std::string{messages.back().id()});
    sink_->take({drafts_.destination, std::move(messages)});
    return {id.get_future(), steady_now()};
  }
  // A spool is there to keep accepting, whatever the broker holds.
  auto& sends = uses_spool_ ? owner_.spool->writes : owner_.sends;
  if (uses_spool_ || !outlet_ || !outlet_->gate)
    return enqueue(sends, {drafts_.destination, std::move(messages)},
                   steady_now() + sends.timeout(), nullptr);

  for (std::span rest{messages};;) {
    const auto deadline = steady_now() + sends.timeout();
    const auto part = rest.first(outlet_->gate->enter(rest.size(), deadline));
    auto queued = enqueue(
        sends,
        {drafts_.destination, {std::move_iterator{part.begin()}, std::move_iterator{part.end()}}},
        later_deadline(deadline, sends), outlet_->gate);
    rest = rest.subspan(part.size());
    if (rest.empty())
      return queued;
    wait_for(std::move(queued), sends);
  }
}

void send_call::send_and_wait() {
  intercept([this] { last_id_ = wait_for(enqueue_packed(), owner_.sends); });
}

std::string send_call::finish() {
  send_and_wait();
  return std::move(last_id_);
}

std::future<std::string> send_call::finish_async() {
  auto [then, id] = promised_id();
  finish_then(std::move(then), patience::for_room);
  return std::move(id);
}

void send_call::finish_then(send_callback then, patience waits) {
  // An interceptor may drop the message, or proceed twice. The caller hears once either way.
  intercept([&] { enqueue_one(std::exchange(then, {}), waits); });
  if (then)
    then(last_id_, nullptr);
}

void send_call::enqueue_one(send_callback then, patience waits) {
  if (!then)
    then = [](std::string_view, const std::exception_ptr&) {};
  // A transaction must not go on to commit without its message, so here a failure is thrown.
  if (sink_ != nullptr)
    return then(enqueue_packed().id.get(), nullptr);

  auto& sends = uses_spool_ ? owner_.spool->writes : owner_.sends;
  const auto gate = uses_spool_ || !outlet_ ? nullptr : outlet_->gate;
  const auto deadline = steady_now() + sends.timeout();
  // An interceptor may have made several of it. They enter as one.
  transports::publication part{drafts_.destination, std::exchange(packed_, {})};
  if (!gate) {
    auto made = as_request(std::move(part), deadline, std::move(then));
    return waits == patience::none ? sends.push_if_room(std::move(made))
                                   : sends.push_when_room(std::move(made));
  }

  const auto leave_then = leaving(gate, 1, then);
  if (waits == patience::none)
    return gate->try_enter([&sends, part, deadline, then, leave_then](const auto& refusal) {
      if (refusal)
        return then(part.messages.back().id(), refusal);
      sends.push_if_room(as_request(part, later_deadline(deadline, sends), leave_then));
    });
  try {
    gate->enter(1, deadline);
  } catch (const unavailable&) {
    return then(part.messages.back().id(), std::current_exception());
  }
  sends.push_when_room(as_request(std::move(part), later_deadline(deadline, sends), leave_then));
}

} // namespace mailroom::detail
