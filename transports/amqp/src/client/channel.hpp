#pragma once

#include "client/properties.hpp"
#include "client/wire.hpp"

#include <mailroom/error.hpp>

#include <deque>

namespace mailroom::amqp {

/// The broker refused something, and closed the channel.
class refused : public unavailable {
public:
  refused(int code, const std::string& text) : unavailable{text}, code_{code} {}

  int code() const { return code_; }
  bool mentions(std::string_view words) const {
    return std::string_view{what()}.find(words) != std::string_view::npos;
  }
  /// A classic queue whose node is down is not found either, but it will be back.
  bool says_missing() const { return code_ == AMQP_NOT_FOUND && mentions("- no "); }

private:
  int code_;
};

/// An exchange, and a routing key.
struct target {
  std::string exchange;
  std::string key;
};

enum class fate : char { unknown, taken, unroutable, declined };

struct queue_figures {
  std::int64_t messages = 0; // Those that are ready.
  std::int64_t consumers = 0;
  std::optional<refused> down{}; // Why it gave no figures.
};

/// One channel, for one thread at a time. Its end returns what it has not acknowledged.
class channel final : private frame_sink {
public:
  /// `deadline` bounds each wait, and may change. Arrivals are messages of `destination`.
  channel(std::shared_ptr<wire> over, const instant& deadline, std::string destination = {});
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;
  ~channel();

  /// False too once the broker has cancelled a consumer, or a wait has timed out.
  bool is_usable();
  bool is_blocked();

  /// Sends nothing until the next flush or wait.
  template <class Arguments>
  void put(amqp_method_number_t id, const Arguments& arguments) {
    put_method(id, &arguments);
  }
  void flush();
  /// Waits for the answer to the oldest method that has one due.
  queue_figures answer();
  template <class Arguments>
  queue_figures call(amqp_method_number_t id, const Arguments& arguments) {
    put(id, arguments);
    return answer();
  }
  /// Returns once the broker has acted on all that came before.
  void catch_up();

  void acknowledge(std::uint64_t tag, bool and_earlier = false);
  void give_back(std::uint64_t tag, bool and_earlier = false);

  /// Headers that do not fit in a frame go into the body, where only mailroom finds them.
  void publish(const target& to, const record& body, const transports::history& past = {},
               std::span<const field> steering = {});
  /// Whether the headers fit in a frame, with some room left to steer the message.
  bool has_room_for(const record& body);
  /// Of each message published since the last call. If `patient` is false, empty while blocked.
  std::vector<fate> confirms(bool patient = true);

  /// The next few messages of a queue, with no consumer. Empty if there are none.
  std::vector<arrival> get(std::string_view queue, std::size_t most = SIZE_MAX);
  /// Swaps what has arrived into an empty vector.
  void take_arrivals(std::vector<arrival>& into);
  /// Deliveries that would bring what has not been taken past this size are passed over, and so
  /// are all later ones until the next call. Returns their tags since the last.
  std::vector<std::uint64_t> limit_arrivals(std::size_t bytes);
  /// Called from the wire's thread: `arrived` once, when there is an arrival to take, and `ended`
  /// when the channel is no longer usable.
  void on_arrival(std::function<void()> arrived);
  void on_end(std::function<void()> ended);
  bool has_passed_over();

private:
  struct publication {
    std::size_t identity;
    amqp::fate fate = fate::unknown;
    bool confirmed = false;
  };

  struct assembly {
    amqp_method_t method{};
    const amqp_basic_properties_t* properties = nullptr;
    std::size_t size = 0;
    std::string body;
  };

  void put_method(amqp_method_number_t id, const void* arguments);
  bool fits(std::string_view properties, std::size_t spare = 0) const;
  void check() const;
  void await(std::unique_lock<std::mutex>& held, const std::function<bool()>& satisfied);
  bool has_ended() const { return closed_ || spoiled_ || wire_->has_failed(); }

  bool accept(const amqp_frame_t& frame) override;
  bool is_between_messages() const override { return coming_.method.id == 0; }
  void look_again() override;
  void accept_method(const amqp_method_t& method);
  bool complete(std::string_view body);
  void confirm(std::uint64_t tag, bool and_earlier, fate result);

  std::shared_ptr<wire> wire_;
  const instant& deadline_;
  amqp_channel_t number_ = 0;
  std::optional<refused> closed_;
  bool spoiled_ = false;
  std::deque<queue_figures> answers_;

  property_writer writer_;
  bool confirming_ = false;
  std::vector<publication> published_;
  std::uint64_t first_published_ = 1;
  std::size_t confirmed_ = 0;   // All before this one are.
  std::size_t next_return_ = 0; // Returns come in the order of the publications.

  property_reader reader_;
  assembly coming_;
  std::vector<arrival> arrivals_;
  std::size_t arrived_bytes_ = 0;
  std::size_t most_bytes_ = SIZE_MAX;
  std::vector<std::uint64_t> passed_over_;
  std::size_t gets_at_once_ = 1;
  std::function<void()> on_arrival_;
  std::function<void()> on_end_;
};

} // namespace mailroom::amqp
