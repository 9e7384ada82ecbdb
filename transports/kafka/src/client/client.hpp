#pragma once

#include "client/options.hpp"

#include <mailroom/clock.hpp>
#include <mailroom/error.hpp>

#include <librdkafka/rdkafka.h>

#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace mailroom::kafka {

template <auto Destroy>
struct destroyer {
  void operator()(auto* doomed) const { Destroy(doomed); }
};

template <class Type, auto Destroy>
using owned = std::unique_ptr<Type, destroyer<Destroy>>;

using conf_handle = owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;
using event_handle = owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using queue_handle = owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using topic_handle = owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;
using partition_list =
    owned<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

inline std::span<rd_kafka_topic_partition_t> items_of(const rd_kafka_topic_partition_list_t* list) {
  if (list == nullptr)
    return {};
  return {list->elems, static_cast<std::size_t>(list->cnt)};
}

/// The brokers refuse one thing, and may well do others.
class request_refused : public needs_repair {
public:
  using needs_repair::needs_repair;
};

/// Returns why not, if librdkafka refuses.
std::optional<std::string> set_property(rd_kafka_conf_t& on, const std::string& name,
                                        const std::string& value);

/// One instance of librdkafka, with its threads and connections. One thread uses it.
class client {
public:
  using adjuster = std::function<void(rd_kafka_conf_t&)>;

  client(const options& from, rd_kafka_type_t type, const properties& all,
         const adjuster& adjust = {});
  client(const client&) = delete;
  client& operator=(const client&) = delete;
  ~client();

  rd_kafka_t* get() const { return handle_; }
  /// An instance that can be asked for the offsets of any group.
  rd_kafka_t* for_group_offsets();
  const options& settings() const { return options_; }
  topic_handle topic(const std::string& name) const;
  std::int64_t number(const char* property) const;

  /// Also forgets the outages of the past, since an idle connection that ends looks like one.
  void set_deadline(instant deadline);
  /// In milliseconds. Throws if there is none, or if the brokers refuse us or are all down.
  int time_left();
  /// For a wait that is to notice an outage before the deadline.
  int short_wait() { return std::min(time_left(), 50); }
  void await_connection();
  void wake_fetchers();

  /// Takes note of what librdkafka reports.
  void note(rd_kafka_resp_err_t code, std::string_view text);
  /// Throws needs_repair if the brokers refuse us. True if all were down since the last call.
  bool take_outage();

  /// Throws request_refused or unavailable for a code that is not success.
  void check(rd_kafka_resp_err_t code, std::string_view doing, const char* detail = nullptr);

private:
  void poll();
  [[noreturn]] void fail(std::string_view how) const;

  const options& options_;
  rd_kafka_t* handle_ = nullptr;
  /// What callbacks know of this object, which the instance may outlive.
  struct contact;
  std::shared_ptr<contact> contact_;
  bool has_events_;
  std::pair<std::string, std::string> account_; // The user and the password.
  std::unique_ptr<client> companion_;
  instant deadline_{};
  std::string refusal_;
  std::string last_error_;
  bool all_down_ = false;
};

} // namespace mailroom::kafka
