#include "client/client.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <array>
#include <future>
#include <mutex>
#include <thread>

namespace mailroom::kafka {
namespace {

using namespace std::chrono_literals;

using error_text = std::array<char, 512>;

// From this release on, librdkafka's SCRAM nonce is one that Kafka 4 accepts.
constexpr int scram_fixed_in = 0x020601ff;

bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Empty for a failure that may pass.
std::string_view way_out(rd_kafka_resp_err_t code) {
  switch (code) {
  case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
  case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
  case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    return "have an administrator do it, or grant this user the right";
  case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
    return "set mailroom.messaging.lease within the broker's group.min.session.timeout.ms and "
           "group.max.session.timeout.ms";
  case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    return "have the group's other members offer the range or the round-robin assignor";
  case RD_KAFKA_RESP_ERR_GROUP_SUBSCRIBED_TO_TOPIC:
    return "stop the group's listeners first";
  case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
    return "choose another name";
  case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
  case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
  case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
  case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    return "check mailroom.messaging.kafka.partitions, .replicas and .max-record-size";
  case RD_KAFKA_RESP_ERR_TOPIC_DELETION_DISABLED:
  case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
  case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    return "check the broker's version and settings";
  default:
    return {};
  }
}

} // namespace

struct client::contact {
  std::mutex mutex;
  client* owner;
};

std::optional<std::string> set_property(rd_kafka_conf_t& on, const std::string& name,
                                        const std::string& value) {
  error_text why{};
  if (rd_kafka_conf_set(&on, name.c_str(), value.c_str(), why.data(), why.size()) ==
      RD_KAFKA_CONF_OK)
    return std::nullopt;
  return why.data();
}

client::client(const options& from, rd_kafka_type_t type, const properties& all,
               const adjuster& adjust)
    : options_{from}, contact_{std::make_shared<contact>()}, has_events_{all.contains("group.id")} {
  contact_->owner = this;
  conf_handle conf{rd_kafka_conf_new()};
  for (const auto& [name, value] : all)
    if (const auto why = set_property(*conf, name, value))
      throw usage_error{fmt::format("librdkafka refuses a property: {}", *why)};
  // Only newer releases know it. For the others, see wake_fetchers.
  if (type == RD_KAFKA_CONSUMER && !all.contains("fetch.queue.backoff.ms"))
    set_property(*conf, "fetch.queue.backoff.ms", "10");
  if (all.contains("sasl.username"))
    account_ = {all.at("sasl.username"), all.at("sasl.password")};

  rd_kafka_conf_set_opaque(conf.get(), contact_.get());
  // An outage is told once, by the call that fails.
  rd_kafka_conf_set_log_cb(conf.get(),
                           [](const rd_kafka_t* source, int, const char* part, const char* text) {
                             auto& to = *static_cast<contact*>(rd_kafka_opaque(source));
                             const std::lock_guard lock{to.mutex};
                             if (to.owner != nullptr)
                               log::debug(fmt::format("librdkafka {}: {}", part, text));
                           });
  if (has_events_)
    rd_kafka_conf_set_events(conf.get(), RD_KAFKA_EVENT_REBALANCE | RD_KAFKA_EVENT_ERROR);
  else
    rd_kafka_conf_set_error_cb(conf.get(), [](rd_kafka_t*, int code, const char* text, void* to) {
      if (auto* owner = static_cast<contact*>(to)->owner)
        owner->note(static_cast<rd_kafka_resp_err_t>(code), text);
    });
  if (adjust)
    adjust(*conf);

  error_text why{};
  handle_ = rd_kafka_new(type, conf.get(), why.data(), why.size());
  if (handle_ == nullptr)
    throw needs_repair{fmt::format("cannot set up a client for '{}': {}; check the URL's files and "
                                   "the Kafka properties",
                                   from.address().redacted, why.data())};
  std::ignore = conf.release();
}

/// librdkafka may wait long for a name server or a coordinator, and then ends by itself.
client::~client() {
  {
    const std::lock_guard lock{contact_->mutex};
    contact_->owner = nullptr;
  }
  try {
    std::promise<void> ended;
    const auto end = ended.get_future();
    std::thread destroying{[handle = handle_, kept = contact_, ended = std::move(ended)]() mutable {
      rd_kafka_destroy(handle);
      ended.set_value();
    }};
    // A member has to tell its group that it leaves.
    if (end.wait_for(has_events_ ? 1500ms : 200ms) == std::future_status::ready)
      destroying.join();
    else
      destroying.detach();
  } catch (const std::exception&) {
    rd_kafka_destroy(handle_);
  }
}

/// One without a group of its own crashes, in librdkafka 2.0, when a coordinator has moved.
rd_kafka_t* client::for_group_offsets() {
  if (has_events_)
    return handle_;
  if (!companion_) {
    auto all = options_.for_consumer();
    all["group.id"] = all["client.id"]; // It never joins.
    companion_ = std::make_unique<client>(options_, RD_KAFKA_CONSUMER, all);
  }
  // Its troubles are this instance's too.
  const queue_handle reports{rd_kafka_queue_get_main(companion_->handle_)};
  while (event_handle{rd_kafka_queue_poll(reports.get(), 0)}) {
  }
  return companion_->handle_;
}

/// A fetcher that has found its queue full sleeps for up to a second. This is the one call that
/// wakes a consumer's threads with no request and no loss of what they have fetched.
void client::wake_fetchers() {
  constexpr int wakes_by_itself_from = 0x02020000;
  if (rd_kafka_version() < wakes_by_itself_from)
    rd_kafka_sasl_set_credentials(handle_, account_.first.c_str(), account_.second.c_str());
}

topic_handle client::topic(const std::string& name) const {
  topic_handle made{rd_kafka_topic_new(handle_, name.c_str(), nullptr)};
  if (!made)
    throw usage_error{fmt::format("librdkafka refuses the topic '{}': {}; check the properties",
                                  name, rd_kafka_err2str(rd_kafka_last_error()))};
  return made;
}

std::int64_t client::number(const char* property) const {
  std::array<char, 32> value{};
  auto size = value.size();
  rd_kafka_conf_get(rd_kafka_conf(handle_), property, value.data(), &size);
  return std::atoll(value.data());
}

void client::note(rd_kafka_resp_err_t code, std::string_view text) {
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
    all_down_ = true;
    return;
  }
  last_error_ = text;
  // A broker that stops in the middle of a handshake has refused nothing.
  const bool was_cut = holds(text, "Local: ") || holds(text, "Disconnected");
  if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !was_cut)
    refusal_ = fmt::format("{}; check the user, the password and sasl.mechanism{}", text,
                           holds(text, "SCRAM") && rd_kafka_version() < scram_fixed_in
                               ? " (SCRAM with Kafka 4 needs librdkafka 2.6.1 or later)"
                               : "");
  else if (code == RD_KAFKA_RESP_ERR__SSL && holds(text, "certificate"))
    refusal_ = fmt::format("{}; check the host's name, ca-file and cert-file", text);
  else if (const auto advice = way_out(code); !advice.empty())
    refusal_ = fmt::format("{}; {}", text, advice);
}

void client::poll() {
  if (!has_events_)
    rd_kafka_poll(handle_, 0);
}

bool client::take_outage() {
  poll();
  error_text why{};
  const auto fatal = rd_kafka_fatal_error(handle_, why.data(), why.size());
  if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR)
    note(fatal, why.data());
  if (!refusal_.empty())
    throw needs_repair{fmt::format("Kafka at '{}' refuses us: {}", options_.address().redacted,
                                   std::exchange(refusal_, {}))};
  if (fatal != RD_KAFKA_RESP_ERR_NO_ERROR)
    fail("has ended our session");
  return std::exchange(all_down_, false);
}

void client::set_deadline(instant deadline) {
  deadline_ = deadline;
  poll();
  all_down_ = false;
  last_error_.clear();
}

int client::time_left() {
  if (take_outage())
    fail("cannot be reached");
  const auto left = std::chrono::ceil<duration>(deadline_ - steady_now());
  if (left <= 0ms)
    fail("did not answer in time");
  return static_cast<int>(std::min<duration>(left, 1h).count());
}

void client::await_connection() {
  while (!owned<char, std::free>{rd_kafka_clusterid(handle_, std::min(time_left(), 10))}) {
  }
}

void client::fail(std::string_view how) const {
  throw unavailable{fmt::format("Kafka at '{}' {}{}{}; check that it runs, and the URL's scheme, "
                                "hosts and user",
                                options_.address().redacted, how, last_error_.empty() ? "" : ": ",
                                last_error_)};
}

void client::check(rd_kafka_resp_err_t code, std::string_view doing, const char* detail) {
  if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
    return;
  const auto cause = fmt::format("cannot {} on '{}': {}", doing, options_.address().redacted,
                                 detail != nullptr ? detail : rd_kafka_err2str(code));
  if (const auto advice = way_out(code); !advice.empty())
    throw request_refused{fmt::format("{}; {}", cause, advice)};
  time_left(); // It may know more.
  throw unavailable{cause};
}

} // namespace mailroom::kafka
