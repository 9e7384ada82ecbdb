#pragma once

#include <amqp.h>
#include <amqp_framing.h>

#include <optional>

#include "servers/server.hpp"

namespace mailroom::test {

using fields = std::vector<amqp_table_entry_t>;

/// These are views of their arguments.
amqp_bytes_t bytes(std::string_view text);
amqp_table_entry_t text_field(std::string_view name, std::string_view value);
amqp_table_entry_t number_field(std::string_view name, int value);
amqp_table_t table(const fields& entries);

/// Runs rabbitmqctl, and returns what it printed.
std::string rabbitmqctl(const texts& arguments);

/// Another application, which knows nothing of mailroom.
class foreigner {
public:
  struct letter {
    std::string body;
    std::string content_type;
    std::string content_encoding;
    std::string reply_to;
    std::string correlation_id;
    std::string message_id;
    std::string app_id;
    header_map headers{}; // Those that are text.
    std::string exchange{};
    std::string routing_key{};
  };

  foreigner();
  foreigner(const foreigner&) = delete;
  foreigner& operator=(const foreigner&) = delete;
  ~foreigner();

  /// Durable, as Spring's are. Throws if it exists with other arguments.
  void declare(const std::string& queue, const fields& arguments = {});
  /// RabbitMQ deletes it, and its messages, when its last consumer goes.
  void declare_auto_delete(const std::string& queue);
  /// Keeps every other consumer out, for as long as this object lives.
  void consume_alone(const std::string& queue);
  void declare_exchange(const std::string& name, const std::string& type,
                        const fields& arguments = {});
  void bind(const std::string& queue, const std::string& exchange, const std::string& key,
            const fields& arguments = {});
  /// Empty if there is no such queue.
  std::optional<int> count(const std::string& queue);

  void send(const std::string& exchange, const std::string& key, const std::string& body,
            const amqp_basic_properties_t& properties = {});
  /// Each waits for messages, and takes them for good.
  letter take(const std::string& queue);
  texts take(const std::string& queue, int count);
  /// By direct reply-to.
  letter call(const std::string& queue, const std::string& body, const std::string& correlation_id);

private:
  void check();
  static letter read(const amqp_message_t& message);

  amqp_connection_state_t link_ = amqp_new_connection();
  amqp_channel_t channel_ = 1;
};

} // namespace mailroom::test
