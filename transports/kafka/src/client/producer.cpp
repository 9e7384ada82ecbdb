#include "client/producer.hpp"

#include "client/admin.hpp"

#include <mailroom/envelope.hpp>

#include <fmt/format.h>

namespace mailroom::kafka {
namespace {

constexpr auto type_id_header = "__TypeId__";

/// The way out, for a refusal that concerns only the record.
std::string_view way_out_for_sender(rd_kafka_resp_err_t code) {
  switch (code) {
  case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
  case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
    return "send less, or raise the topic's max.message.bytes";
  case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    return "a compacted topic takes only messages with a key";
  case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
    return "check this machine's clock";
  case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    return "grant this user the right to write to it";
  default:
    return {};
  }
}

} // namespace

std::size_t record_size(const record& outgoing) {
  // The frames of a batch and a record, the names of the envelope's headers, and a type id.
  constexpr std::size_t overhead = 768;
  return outgoing.packed().size() + overhead;
}

producer::producer(const options& from)
    : client_{from, RD_KAFKA_PRODUCER, from.for_producer(),
              [](rd_kafka_conf_t& conf) {
                rd_kafka_conf_set_dr_msg_cb(
                    &conf, [](rd_kafka_t*, const rd_kafka_message_t* sent, void*) {
                      static_cast<report*>(sent->_private)->error = sent->err;
                    });
              }},
      largest_batch_{static_cast<std::size_t>(client_.number("batch.size"))} {}

/// What a send gave up on is not to arrive behind its repetition.
producer::~producer() {
  rd_kafka_purge(client_.get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                                    RD_KAFKA_PURGE_F_NON_BLOCKING);
}

producer::outlet producer::open(const std::string& topic) {
  const auto ours = client_.settings().largest_record;
  return {client_.topic(topic), std::min(ours, record_limit(client_, topic).value_or(ours))};
}

std::size_t producer::add(const outlet& to, const record& outgoing,
                          const transports::history& past) {
  // The broker refuses a batch whole, and librdkafka knows no limit for each topic.
  if (to.limit < largest_batch_) {
    if (unflushed_bytes_ + record_size(outgoing) > to.limit)
      flush();
    unflushed_bytes_ += record_size(outgoing);
  }

  owned<rd_kafka_headers_t, rd_kafka_headers_destroy> headers{rd_kafka_headers_new(2)};
  const auto add_header = [&](std::string_view name, std::string_view value) {
    rd_kafka_header_add(headers.get(), name.data(), std::ssize(name),
                        value.empty() ? "" : value.data(), std::ssize(value));
  };
  transports::write_envelope(outgoing, past, {.key = true}, add_header);
  if (!to.type_id.empty() && !outgoing.header(type_id_header))
    add_header(type_id_header, to.type_id);

  const auto key = outgoing.key();
  const auto payload = outgoing.payload();
  std::array<rd_kafka_vu_t, 7> parts{{{RD_KAFKA_VTYPE_RKT},
                                      {RD_KAFKA_VTYPE_MSGFLAGS},
                                      {RD_KAFKA_VTYPE_KEY},
                                      {RD_KAFKA_VTYPE_VALUE},
                                      {RD_KAFKA_VTYPE_HEADERS},
                                      {RD_KAFKA_VTYPE_OPAQUE},
                                      {RD_KAFKA_VTYPE_TIMESTAMP}}};
  if (reports_.empty())
    began_ = wall_now();
  auto& awaited = reports_.emplace_back(report{.topic = to.topic.get()});
  parts[0].u.rkt = to.topic.get();
  parts[1].u.i = RD_KAFKA_MSG_F_COPY;
  parts[2].u.mem = {key.empty() ? nullptr : const_cast<char*>(key.data()), key.size()};
  parts[3].u.mem = {const_cast<char*>(payload.data()), payload.size()};
  parts[4].u.headers = headers.get();
  parts[5].u.ptr = &awaited;
  parts[6].u.i64 = began_.time_since_epoch().count();
  for (;; flush()) {
    const owned<rd_kafka_error_t, rd_kafka_error_destroy> failure{
        rd_kafka_produceva(client_.get(), parts.data(), parts.size())};
    if (!failure)
      std::ignore = headers.release();
    else if (rd_kafka_error_code(failure.get()) == RD_KAFKA_RESP_ERR__QUEUE_FULL)
      continue;
    else
      awaited.error = rd_kafka_error_code(failure.get());
    return reports_.size() - 1;
  }
}

void producer::flush() {
  while (rd_kafka_flush(client_.get(), client_.short_wait()) != RD_KAFKA_RESP_ERR_NO_ERROR) {
  }
  unflushed_bytes_ = 0;
}

std::vector<producer::refusal> producer::finish() {
  flush();
  std::vector<refusal> refused;
  std::size_t place = 0;
  for (const auto& [error, topic] : reports_) {
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
      const auto* name = rd_kafka_topic_name(topic);
      if (way_out_for_sender(error).empty())
        client_.check(error, fmt::format("write to the topic '{}'", name));
      refused.emplace_back(place, fmt::format("the topic '{}' refuses the record: {}; {}", name,
                                              rd_kafka_err2str(error), way_out_for_sender(error)));
    }
    ++place;
  }
  reports_.clear();
  return refused;
}

} // namespace mailroom::kafka
