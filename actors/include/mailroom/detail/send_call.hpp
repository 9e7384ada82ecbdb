#pragma once

#include <mailroom/detail/payload.hpp>
#include <mailroom/interceptor.hpp>
#include <mailroom/message.hpp>
#include <mailroom/options.hpp>

#include <array>
#include <cstddef>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::transports {
struct publication;
}

namespace mailroom::detail {

class runtime;
struct outlet;
struct queued_send;

enum class patience { none, for_room };

/// Makes version 7 UUIDs. Those from one source rise, and cost one read of the system's randomness
/// between them.
class id_source {
public:
  /// Good until the next call.
  std::string_view next();

private:
  std::array<char, 36> text_{};
};

/// A transaction, which takes sends in place of the broker.
class send_sink {
public:
  send_sink() = default;
  virtual ~send_sink() = default;
  send_sink(const send_sink&) = delete;
  send_sink& operator=(const send_sink&) = delete;

  virtual void take(transports::publication sends) = 0;
};

/// One call of send, send_async or send_batch, on the caller's thread.
class send_call {
public:
  /// With no sink, it joins the app's transaction on this thread, if there is one.
  send_call(runtime& owner, std::string_view destination, send_sink* sink = nullptr);

  template <class T>
  void add(const T& value, const send_options& options) {
    add_payload(payload_of(value, scratch_, max_depth_), options);
  }

  template <class T>
  void add(const outgoing<T>& item, const send_options&) {
    add(item.value, item.options);
  }

  template <class Range>
  void add_all(Range&& values) {
    const send_options none;
    for (auto&& value : values)
      add(value, none);
  }

  /// Waits until all is durable, and returns the last id.
  std::string finish();
  std::future<std::string> finish_async();
  /// Of one message.
  void finish_then(send_callback then, patience waits);
  /// For a request, whose reply channel must reach the broker first.
  void pass_spool_by() { uses_spool_ = false; }

private:
  void add_payload(std::string_view payload, const send_options& options);
  void pack(std::string_view payload, const send_options& options);
  /// Runs the interceptors over the drafts, around `send`.
  void intercept(const proceed& send);
  /// Queues what is packed. What has to go in parts is waited for, but for the last part.
  queued_send enqueue_packed();
  void enqueue_one(send_callback then, patience waits);
  void send_and_wait();

  runtime& owner_;
  send_sink* sink_;
  bool uses_spool_;
  std::shared_ptr<const std::vector<interceptor>> interceptors_;
  std::size_t max_depth_;
  sending drafts_; // Holds messages only while there are interceptors to see them.
  std::shared_ptr<const outlet> outlet_; // Null if no setting bears on sends.
  message_builder builder_;
  std::vector<message> packed_;
  std::size_t gathered_bytes_ = 0;
  id_source ids_;
  std::string last_id_;
  std::string scratch_;
  std::string compressed_;
};

} // namespace mailroom::detail
