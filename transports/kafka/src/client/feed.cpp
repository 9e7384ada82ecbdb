#include "client/feed.hpp"

#include <mailroom/detail/damage.hpp>

#include <fmt/format.h>

#include <cstring>

namespace mailroom::kafka {
namespace {

std::string_view bytes_at(const void* start, std::size_t size) {
  return start == nullptr ? std::string_view{""}
                          : std::string_view{static_cast<const char*>(start), size};
}

bool fails_checksum(const rd_kafka_message_t& read) {
  return read.err == RD_KAFKA_RESP_ERR__BAD_MSG && read.offset >= 0 &&
         std::strstr(rd_kafka_message_errstr(&read), "CRC") != nullptr;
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
  fetch_from(partition, offset);
  started_.insert(partition);
}

void feed::fetch_from(int partition, std::int64_t offset) {
  if (rd_kafka_consume_start_queue(topic_.get(), partition, offset, queue_.get()) != 0)
    client_.check(rd_kafka_last_error(), fmt::format("read the topic '{}'", name_));
  fetched_from_[partition] = offset;
}

void feed::stop(int partition) {
  if (started_.erase(partition) == 0)
    return;
  rd_kafka_consume_stop(topic_.get(), partition);
  taken_.erase(taken_.begin(), taken_.begin() + static_cast<std::ptrdiff_t>(given_));
  given_ = 0;
  std::erase_if(taken_, [&](const arrival& next) { return next.partition == partition; });
  client_.wake_fetchers();
}

arrival* feed::next(int wait_ms) {
  if (given_ == taken_.size())
    take_queue(wait_ms);
  return given_ < taken_.size() ? &taken_[given_++] : nullptr;
}

/// All at once, which spares each record the locks and clock readings of a call of its own.
void feed::take_queue(int wait_ms) {
  taken_.clear();
  given_ = 0;
  // Counting those that are there twice has the fetchers woken at the first record.
  queue_share_ = share_a_record_ * static_cast<double>(rd_kafka_queue_length(queue_.get()));
  has_woken_ = false;
  const auto served = rd_kafka_consume_callback_queue(
      queue_.get(), wait_ms,
      [](rd_kafka_message_t* read, void* to) {
        auto& self = *static_cast<feed*>(to);
        try {
          if (!self.failure_)
            self.take(*read);
        } catch (const std::exception&) {
          self.failure_ = std::current_exception();
        }
      },
      this);
  // What a stop has made stale was in the queue too, and is not shown to us.
  if (served > std::ssize(taken_) && !has_woken_)
    client_.wake_fetchers();
  if (failure_)
    std::rethrow_exception(failure_);
  // librdkafka neither gets past a damaged batch nor says where it ends, so each offset is tried.
  for (const auto& [partition, offset] : std::exchange(damaged_at_, {})) {
    rd_kafka_consume_stop(topic_.get(), partition);
    fetch_from(partition, std::max(offset, fetched_from_[partition]) + 1);
    client_.wake_fetchers();
  }
}

void feed::take(const rd_kafka_message_t& read) {
  queue_share_ += share_a_record_ + share_a_byte_ * static_cast<double>(read.len);
  if (queue_share_ > 0.5 && !std::exchange(has_woken_, true))
    client_.wake_fetchers();
  if (damaged_at_.contains(read.partition))
    return;
  if (read.err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
    taken_.push_back({arrival::kind::end, read.partition, read.offset});
  } else if (read.err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
    taken_.push_back({arrival::kind::out_of_range, read.partition});
  } else if (fails_checksum(read)) {
    damaged_at_[read.partition] = read.offset;
    if (read.offset >= fetched_from_[read.partition])
      taken_.push_back(
          {arrival::kind::record, read.partition, read.offset, {}, stand_in_for(read)});
  } else if (read.err != RD_KAFKA_RESP_ERR_NO_ERROR) {
    client_.set_deadline(instant::max());
    client_.check(read.err, fmt::format("read the topic '{}'", name_),
                  rd_kafka_message_errstr(&read));
  } else {
    const timestamp stored_at{duration{rd_kafka_message_timestamp(&read, nullptr)}};
    taken_.push_back(
        {arrival::kind::record, read.partition, read.offset, stored_at, convert(read, stored_at)});
  }
}

/// librdkafka gives nothing of such a batch, so its dead letter can only say where it lies.
transports::leased_message feed::stand_in_for(const rd_kafka_message_t& failure) {
  header_map marks;
  detail::mark_damaged(marks,
                       fmt::format("the batch at offset {} of partition {} of '{}' fails its "
                                   "checksum; recover its records from another replica",
                                   failure.offset, failure.partition, name_));
  for (const auto& [name, value] : marks)
    reader_.add_header(name, value);
  return reader_.finish({.id = fmt::format("{}:{}:{}", name_, failure.partition, failure.offset)});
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

} // namespace mailroom::kafka
