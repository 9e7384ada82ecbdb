// The raw limit on RabbitMQ: pipelined confirms, and one acknowledgement a batch, on one channel.

#include "raw.hpp"

#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace bench {

namespace {

constexpr amqp_channel_t channel = 1;
constexpr std::uint16_t prefetch = 2000;

void check(int status) {
  if (status < 0)
    throw std::runtime_error{amqp_error_string2(status)};
}

void check(const amqp_rpc_reply_t& reply) {
  check(reply.library_error);
  if (reply.reply_type != AMQP_RESPONSE_NORMAL)
    throw std::runtime_error{fmt::format("the broker sent {}", amqp_method_name(reply.reply.id))};
}

class store {
public:
  explicit store(std::string url) {
    amqp_connection_info to{};
    check(amqp_parse_url(url.data(), &to));
    check(amqp_socket_open(amqp_tcp_socket_new(link()), to.host, to.port));
    check(amqp_login(link(), to.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN,
                     to.user, to.password));
    answered(amqp_channel_open(link(), channel));
    answered(amqp_confirm_select(link(), channel));
    answered(amqp_basic_qos(link(), channel, 0, prefetch, 0));
    backlog_ = ready();
  }

  void insert(std::size_t first, std::size_t end) {
    amqp_basic_properties_t properties{};
    properties._flags = AMQP_BASIC_DELIVERY_MODE_FLAG;
    properties.delivery_mode = AMQP_DELIVERY_PERSISTENT;
    for (auto number = first; number < end; ++number) {
      auto body = payload(number);
      check(amqp_basic_publish(link(), channel, amqp_empty_bytes, queue_, 0, 0, &properties,
                               {body.size(), body.data()}));
    }
    // One queue confirms in order.
    for (std::uint64_t confirmed = first; confirmed < end;) {
      amqp_method_t method{};
      check(amqp_simple_wait_method(link(), channel, AMQP_BASIC_ACK_METHOD, &method));
      confirmed = static_cast<amqp_basic_ack_t*>(method.decoded)->delivery_tag;
    }
    amqp_maybe_release_buffers(link());
  }

  bool exchange(tally& seen) {
    if (taken_ == backlog_) {
      ready(); // AMQP confirms no acknowledgement, so a round trip to the queue stands in.
      return false;
    }
    if (taken_ == 0)
      answered(amqp_basic_consume(link(), channel, queue_, {}, 0, 0, 0, amqp_empty_table));
    for (const auto end = std::min(taken_ + raw_batch_size, backlog_); taken_ < end;) {
      amqp_frame_t frame{};
      check(amqp_simple_wait_frame(link(), &frame));
      if (frame.frame_type == AMQP_FRAME_BODY) {
        const auto& body = frame.payload.body_fragment;
        seen.mark(number_of({static_cast<const char*>(body.bytes), body.len}));
        ++taken_;
      }
    }
    check(amqp_basic_ack(link(), channel, taken_, 1));
    amqp_maybe_release_buffers(link());
    return true;
  }

  /// Closing the channel gives back what was not acknowledged.
  std::size_t unfinished() {
    check(amqp_channel_close(link(), channel, AMQP_REPLY_SUCCESS));
    answered(amqp_channel_open(link(), channel));
    return ready();
  }

private:
  amqp_connection_state_t link() const { return link_.get(); }

  template <class Reply>
  Reply* answered(Reply* reply) const {
    check(amqp_get_rpc_reply(link()));
    return reply;
  }

  std::size_t ready() {
    amqp_table_entry_t type{amqp_cstring_bytes("x-queue-type"),
                            {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes("quorum")}}};
    return answered(amqp_queue_declare(link(), channel, queue_, 0, 1, 0, 0, {1, &type}))
        ->message_count;
  }

  owner<amqp_connection_state_t_, amqp_destroy_connection> link_{amqp_new_connection()};
  amqp_bytes_t queue_ = amqp_cstring_bytes("bench");
  std::size_t backlog_ = 0;
  std::size_t taken_ = 0; // Also the last delivery's tag.
};

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  return run_driver(argc, argv, raw_steps<store>(), fmt::format("rabbitmq-c {}", amqp_version()));
}
