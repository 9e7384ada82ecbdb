#include "amqp/foreigner.hpp"

#include <amqp_tcp_socket.h>
#include <sys/time.h>

#include <cstdlib>

namespace mailroom::test {
namespace {

std::string text(amqp_bytes_t from) {
  return {static_cast<const char*>(from.bytes), from.len};
}

} // namespace

amqp_bytes_t bytes(std::string_view text) {
  return {text.size(), const_cast<char*>(text.data())};
}

amqp_table_entry_t text_field(std::string_view name, std::string_view value) {
  return {bytes(name), {AMQP_FIELD_KIND_UTF8, {.bytes = bytes(value)}}};
}

amqp_table_entry_t number_field(std::string_view name, int value) {
  return {bytes(name), {AMQP_FIELD_KIND_I32, {.i32 = value}}};
}

amqp_table_t table(const fields& entries) {
  return {static_cast<int>(entries.size()), const_cast<amqp_table_entry_t*>(entries.data())};
}

std::string rabbitmqctl(const texts& arguments) {
  const char* control = std::getenv("SERVER_CONTROL");
  command admin{{control != nullptr ? control : "scripts/with-server is not running", "admin"}};
  admin.args.insert(admin.args.end(), arguments.begin(), arguments.end());
  const auto result = run(admin, 4 * deadline);
  if (result.status != 0)
    throw std::runtime_error{"rabbitmqctl failed: " + result.err};
  return result.out;
}

foreigner::foreigner() {
  if (amqp_socket_open(amqp_tcp_socket_new(link_), "127.0.0.1", server::port()) != 0)
    throw std::runtime_error{"the foreign client cannot connect"};
  amqp_login(link_, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "mailroom",
             server::password().c_str());
  amqp_channel_open(link_, channel_);
  check();
}

foreigner::~foreigner() {
  amqp_connection_close(link_, AMQP_REPLY_SUCCESS);
  amqp_destroy_connection(link_);
}

void foreigner::check() {
  const auto reply = amqp_get_rpc_reply(link_);
  if (reply.reply_type == AMQP_RESPONSE_NORMAL)
    return;
  if (reply.reply_type != AMQP_RESPONSE_SERVER_EXCEPTION)
    throw std::runtime_error{amqp_error_string2(reply.library_error)};
  throw std::runtime_error{
      text(static_cast<amqp_channel_close_t*>(reply.reply.decoded)->reply_text)};
}

void foreigner::declare(const std::string& queue, const fields& arguments) {
  amqp_queue_declare(link_, channel_, bytes(queue), 0, 1, 0, 0, table(arguments));
  check();
}

void foreigner::declare_auto_delete(const std::string& queue) {
  amqp_queue_declare(link_, channel_, bytes(queue), 0, 1, 0, 1, {});
  check();
}

void foreigner::consume_alone(const std::string& queue) {
  amqp_basic_consume(link_, channel_, bytes(queue), {}, 0, 0, 1, {});
  check();
}

void foreigner::declare_exchange(const std::string& name, const std::string& type,
                                 const fields& arguments) {
  amqp_exchange_declare(link_, channel_, bytes(name), bytes(type), 0, 1, 0, 0, table(arguments));
  check();
}

void foreigner::bind(const std::string& queue, const std::string& exchange, const std::string& key,
                     const fields& arguments) {
  amqp_queue_bind(link_, channel_, bytes(queue), bytes(exchange), bytes(key), table(arguments));
  check();
}

std::optional<int> foreigner::count(const std::string& queue) {
  if (const auto* found = amqp_queue_declare(link_, channel_, bytes(queue), 1, 0, 0, 0, {}))
    return static_cast<int>(found->message_count);
  amqp_channel_close_ok_t agreed{};
  amqp_send_method(link_, channel_, AMQP_CHANNEL_CLOSE_OK_METHOD, &agreed);
  amqp_channel_open(link_, channel_);
  check();
  return std::nullopt;
}

void foreigner::send(const std::string& exchange, const std::string& key, const std::string& body,
                     const amqp_basic_properties_t& properties) {
  amqp_basic_publish(link_, channel_, bytes(exchange), bytes(key), 0, 0, &properties, bytes(body));
}

foreigner::letter foreigner::read(const amqp_message_t& message) {
  const auto& given = message.properties;
  const auto property = [&](amqp_flags_t flag, const amqp_bytes_t& value) {
    return (given._flags & flag) != 0 ? text(value) : "";
  };
  letter found{text(message.body),
               property(AMQP_BASIC_CONTENT_TYPE_FLAG, given.content_type),
               property(AMQP_BASIC_CONTENT_ENCODING_FLAG, given.content_encoding),
               property(AMQP_BASIC_REPLY_TO_FLAG, given.reply_to),
               property(AMQP_BASIC_CORRELATION_ID_FLAG, given.correlation_id),
               property(AMQP_BASIC_MESSAGE_ID_FLAG, given.message_id),
               property(AMQP_BASIC_APP_ID_FLAG, given.app_id)};
  if ((given._flags & AMQP_BASIC_HEADERS_FLAG) != 0)
    for (int index = 0; index < given.headers.num_entries; ++index)
      if (const auto& [name, value] = given.headers.entries[index];
          value.kind == AMQP_FIELD_KIND_UTF8)
        found.headers[text(name)] = text(value.value.bytes);
  return found;
}

foreigner::letter foreigner::take(const std::string& queue) {
  amqp_method_t got{};
  eventually("a message in " + queue, [&] {
    got = amqp_basic_get(link_, channel_, bytes(queue), 1).reply;
    return got.id == AMQP_BASIC_GET_OK_METHOD;
  });
  amqp_message_t message{};
  amqp_read_message(link_, channel_, &message, 0);
  auto found = read(message);
  found.exchange = text(static_cast<amqp_basic_get_ok_t*>(got.decoded)->exchange);
  found.routing_key = text(static_cast<amqp_basic_get_ok_t*>(got.decoded)->routing_key);
  amqp_destroy_message(&message);
  return found;
}

texts foreigner::take(const std::string& queue, int count) {
  texts bodies(count);
  for (auto& body : bodies)
    body = take(queue).body;
  return bodies;
}

foreigner::letter foreigner::call(const std::string& queue, const std::string& body,
                                  const std::string& correlation_id) {
  const auto direct = bytes("amq.rabbitmq.reply-to");
  amqp_basic_consume(link_, channel_, direct, {}, 0, 1, 0, {});
  check();
  send("", queue, body,
       {._flags = AMQP_BASIC_REPLY_TO_FLAG | AMQP_BASIC_CORRELATION_ID_FLAG,
        .correlation_id = bytes(correlation_id),
        .reply_to = direct});
  timeval patience{.tv_sec = std::chrono::ceil<std::chrono::seconds>(deadline).count()};
  amqp_envelope_t envelope{};
  if (amqp_consume_message(link_, &envelope, &patience, 0).reply_type != AMQP_RESPONSE_NORMAL)
    throw std::runtime_error{"waited in vain for a reply"};
  auto found = read(envelope.message);
  amqp_destroy_envelope(&envelope);
  return found;
}

} // namespace mailroom::test
