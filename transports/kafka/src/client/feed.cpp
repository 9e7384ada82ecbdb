#include "client/feed.hpp"

#include "client/admin.hpp"

#include <fmt/format.h>

namespace mailroom::kafka {
namespace {

std::string_view bytes_at(const void* start, std::size_t size) {
  return start == nullptr ? std::string_view{""}
                          : std::string_view{static_cast<const char*>(start), size};
}

} // namespace

feed::feed(const options& from, std::string topic, std::string destination,
           std::function<void()> stirred)
    : client_{from, RD_KAFKA_CONSUMER, from.for_consumer()}, name_{std::move(topic)},
      topic_{client_.topic(name_)}, queue_{rd_kafka_queue_new(client_.get())},
      stirred_{std::move(stirred)}, reader_{std::move(destination)},
      share_a_record_{1.0 / static_cast<double>(client_.number("queued.min.messages"))},
      share_a_byte_{1e-3 / static_cast<double>(client_.number("queued.max.messages.kbytes"))} {
  if (stirred_)
    rd_kafka_queue_cb_event_enable(
        queue_.get(), [](rd_kafka_t*, void* self) { static_cast<feed*>(self)->stirred_(); }, this);
}

feed::~feed() {
  rd_kafka_queue_cb_event_enable(queue_.get(), nullptr, nullptr);
  for (const auto partition : started_)
    rd_kafka_consume_stop(topic_.get(), partition);
}

void feed::start(int partition, std::int64_t offset) {
  stop(partition);
  if (rd_kafka_consume_start_queue(topic_.get(), partition, offset, queue_.get()) != 0)
    client_.check(rd_kafka_last_error(), fmt::format("read the topic '{}'", name_));
  started_.insert(partition);
}

void feed::stop(int partition) {
  if (started_.erase(partition) == 0)
    return;
  rd_kafka_consume_stop(topic_.get(), partition);
  queue_share_read_ = 1;
}

std::optional<arrival> feed::next(int wait_ms) {
  using record_handle = owned<rd_kafka_message_t, rd_kafka_message_destroy>;
  record_handle read{rd_kafka_consume_queue(queue_.get(), 0)};
  if (!read && queue_share_read_ > 0.5)
    wake_fetchers();
  if (!read && wait_ms > 0)
    read.reset(rd_kafka_consume_queue(queue_.get(), wait_ms));
  if (!read)
    return std::nullopt;

  queue_share_read_ += share_a_record_ + share_a_byte_ * static_cast<double>(read->len);
  if (read->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
    return arrival{arrival::kind::end, read->partition, read->offset};
  if (read->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
    return arrival{arrival::kind::out_of_range, read->partition};
  if (read->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    client_.set_deadline(instant::max());
    client_.check(read->err, fmt::format("read the topic '{}'", name_),
                  rd_kafka_message_errstr(read.get()));
  }
  const timestamp stored_at{duration{rd_kafka_message_timestamp(read.get(), nullptr)}};
  return arrival{arrival::kind::record, read->partition, read->offset, stored_at,
                 convert(*read, stored_at)};
}

transports::leased_message feed::convert(const rd_kafka_message_t& from, timestamp stored_at) {
  bool has_id = false;
  if (rd_kafka_headers_t* headers = nullptr; rd_kafka_message_headers(&from, &headers) == 0) {
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    for (std::size_t index = 0; rd_kafka_header_get_all(headers, index, &name, &value, &size) == 0;
         ++index) {
      const std::string_view named{name};
      has_id = has_id || (named == "mailroom-id" && size > 0);
      reader_.add_header(named, bytes_at(value, size));
    }
  }
  foreign_id_.clear();
  // The time tells it from the record at the same place of an earlier topic with this name.
  if (!has_id)
    fmt::format_to(std::back_inserter(foreign_id_), "{}:{}:{}:{}", name_, from.partition,
                   from.offset, stored_at.time_since_epoch().count());
  return reader_.finish({.id = foreign_id_,
                         .key = bytes_at(from.key, from.key_len),
                         .payload = bytes_at(from.payload, from.len)});
}

/// A fetcher that finds the queue full sleeps for a second, unless it has a request to send.
void feed::wake_fetchers() {
  queue_share_read_ = 0;
  commits wanted;
  for (const auto partition : started_)
    wanted[{name_, partition}] = {RD_KAFKA_OFFSET_END};
  if (!wanted.empty())
    rd_kafka_offsets_for_times(client_.get(), list_of(wanted).get(), 0);
}

} // namespace mailroom::kafka
