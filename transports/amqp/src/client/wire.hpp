#pragma once

#include "client/fields.hpp"
#include "client/socket.hpp"

#include <mailroom/duration.hpp>

#include <condition_variable>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

namespace mailroom::amqp {

/// The frames of one channel. Its calls come from the wire's thread, under the wire's lock.
class frame_sink {
public:
  /// True if the frame completed a message for a consumer.
  virtual bool accept(const amqp_frame_t& frame) = 0;
  /// False while it refers to frames that it was given.
  virtual bool is_between_messages() const = 0;
  /// After a run of frames, and when the wire fails.
  virtual void look_again() = 0;

protected:
  ~frame_sink() = default;
};

/// One AMQP connection, with rabbitmq-c as its codec. Callers write to it; a thread of its own
/// reads, and keeps up the heartbeat.
class wire {
public:
  wire(const endpoint& peer, const transports::server_access& access, duration heartbeat,
       instant deadline);
  ~wire();

  std::size_t room_in_frame() const { return frame_size_ - 8; }

  /// Every call below needs this.
  std::unique_lock<std::mutex> lock() { return std::unique_lock{mutex_}; }

  const std::string& name() const { return socket_.name(); }
  bool has_failed() const { return static_cast<bool>(failure_); }
  /// By an alarm. The broker then reads nothing more from this connection.
  bool is_blocked() const { return !blocked_by_.empty(); }
  /// Throws what it failed with.
  void check() const;

  amqp_channel_t attach(frame_sink& sink);
  /// The number is free again once the broker has closed it too.
  void detach(amqp_channel_t number, bool still_open);

  void put_method(amqp_channel_t number, amqp_method_number_t id, const void* arguments);
  void put_content(amqp_channel_t number, std::string_view properties, std::string_view body);
  void flush();

  /// Flushes, and then throws `unavailable` unless `satisfied` comes true in time.
  void await(std::unique_lock<std::mutex>& held, instant deadline,
             const std::function<bool()>& satisfied);

private:
  struct codec_deleter {
    void operator()(amqp_connection_state_t codec) const { amqp_destroy_connection(codec); }
  };

  void log_in(const transports::server_access& access, duration heartbeat, instant deadline);
  void put_frame(std::uint8_t type, amqp_channel_t number, std::string_view head,
                 std::string_view rest);
  void run(const std::stop_token& stop);
  instant keep_heartbeat();
  std::size_t read();
  bool dispatch(const amqp_frame_t& frame);
  void accept_own(const amqp_method_t& method);
  [[noreturn]] void throw_closed(const amqp_connection_close_t& notice) const;
  void fail(std::exception_ptr cause);
  void rouse() const;

  std::mutex mutex_;
  socket socket_;
  std::unique_ptr<amqp_connection_state_t_, codec_deleter> codec_{amqp_new_connection()};
  std::map<amqp_channel_t, frame_sink*> channels_; // Null while it closes.
  std::string scratch_ = std::string(4096, '\0');
  amqp_connection_tune_t offered_{};
  amqp_method_number_t last_own_method_ = 0;
  std::size_t frame_size_ = usual_frame_size;
  duration heartbeat_{};
  instant heard_at_ = steady_now();
  instant beat_at_{};
  std::string blocked_by_;
  std::exception_ptr failure_;
  const std::function<bool()>* awaited_ = nullptr;
  bool dozing_ = false;
  std::condition_variable changed_;
  descriptor bell_;
  std::jthread thread_;
};

} // namespace mailroom::amqp
