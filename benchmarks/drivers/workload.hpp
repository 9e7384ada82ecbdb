#pragma once

#include "harness.hpp"

#include <mailroom/mailroom.hpp>

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <random>
#include <stdexcept>
#include <thread>

namespace bench {

struct order {
  std::size_t id = 0;
  std::string note;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, note))

using namespace std::chrono_literals;

inline constexpr std::string_view destination = "bench";

struct traffic {
  std::size_t bytes = payload_size;
  std::size_t keys = 0;
  int groups = 1;
  int concurrency = 1;
  bool ordered = false;
  bool typed = false;
  bool tenth_fails = false;
  bool deduplicated = false;
  bool random_ids = false;
  bool handler_writes = false;
  bool spooled = false;
  std::chrono::milliseconds work{};
};

inline traffic traffic_of(const request& asked) {
  const std::map<std::string, traffic> variants{
      {"", {}},
      {"typed", {.typed = true}},
      {"keyed", {.keys = 1000}},
      {"ordered", {.keys = 1000, .ordered = true}},
      {"slow-keyed", {.keys = 1000, .concurrency = 64, .ordered = true, .work = 10ms}},
      {"groups", {.groups = 3}},
      {"failing", {.tenth_fails = true}},
      {"large", {.bytes = 64 * 1024}},
      {"concurrent", {.concurrency = 16}},
      {"deduplicated", {.deduplicated = true}},
      {"random-ids", {.deduplicated = true, .random_ids = true}},
      {"transaction", {.concurrency = 16, .deduplicated = true, .handler_writes = true}},
      {"spooled", {.spooled = true}},
  };
  if (!variants.contains(asked.variant))
    throw std::runtime_error{fmt::format("unknown variant '{}'", asked.variant)};
  return variants.at(asked.variant);
}

inline mailroom::settings settings_of(const request& asked) {
  const auto space = asked.url.find(' ');
  const auto broker = asked.url.substr(0, space);
  if (space != std::string::npos)
    return {{"mailroom.messaging.url", broker}, {"mailroom.db.url", asked.url.substr(space + 1)}};
  if (traffic_of(asked).spooled)
    return {{"mailroom.messaging.url", broker}, {"mailroom.messaging.spool", "spool.db"}};
  return {{"mailroom.messaging.url", broker}};
}

/// An app with the traffic that it carries.
class workload {
public:
  explicit workload(const request& asked)
      : count_{asked.count}, shape_{traffic_of(asked)},
        plain_queue_{shape_.groups == 1 &&
                     (asked.url.starts_with("amqp:") || asked.url.starts_with("sqs:"))},
        app_{settings_of(asked)} {}

  mailroom::app& app() { return app_; }

  /// This also connects and makes the tables, which peers too do before their clock starts.
  void declare() {
    for (int group = 0; group < shape_.groups; ++group)
      app_.declare(destination, {.group = group_name(group)});
    unsent(); // Opens the database and the spool, if there are any.
    if (shape_.handler_writes)
      app_.transaction([](auto& tx) { tx.execute("CREATE TABLE written (number BIGINT)"); });
  }

  void send(std::size_t number) { app_.send(destination, payload(number)); }

  void commit(std::size_t number) {
    app_.transaction([&](mailroom::transaction& tx) { tx.send(destination, payload(number)); });
  }

  void send_in_bulks() {
    if (shape_.random_ids) {
      return send_in_bulks(
          [random = std::mt19937_64{std::random_device{}()}](std::size_t number) mutable {
            return mailroom::outgoing<std::string>{
                payload(number), {.id = fmt::format("{:016x}{:016x}", random(), random())}};
          });
    }
    if (shape_.keys == 0)
      return send_in_bulks([this](std::size_t number) { return payload(number, shape_.bytes); });
    send_in_bulks([this](std::size_t number) {
      return mailroom::outgoing<std::string>{payload(number, shape_.bytes),
                                             {.key = std::to_string(number % shape_.keys)}};
    });
  }

  /// `arrived` gets the number of each message that a handler finishes.
  template <class Observer>
  void listen(Observer arrived) {
    for (int group = 0; group < shape_.groups; ++group) {
      mailroom::listen_options options{.group = group_name(group),
                                       .concurrency = shape_.concurrency,
                                       .ordered = shape_.ordered,
                                       .deduplicate = shape_.deduplicated};
      // The default backoff would time a second's wait, not the work of a retry.
      if (shape_.tenth_fails)
        options.retry.backoff = 1ms;
      auto handle = [this, arrived, &seen = tallies_.emplace_back(count_)](
                        std::size_t number, mailroom::delivery& current) {
        if (shape_.tenth_fails && number % 10 == 0 && current.attempt() == 1)
          throw std::runtime_error{"planned failure"};
        if (shape_.handler_writes)
          current.transaction().execute("INSERT INTO written (number) VALUES (?)", number);
        if (shape_.work > 0ms)
          work_in_order(number, seen);
        arrived(number);
        seen.mark(number);
      };
      const auto typed = [handle](const order& got, mailroom::delivery& current) {
        handle(got.id - first_id, current);
      };
      const auto text = [handle](std::string_view got, mailroom::delivery& current) {
        handle(number_of(got), current);
      };
      listeners_.push_back(shape_.typed ? app_.listen(destination, options, typed)
                                        : app_.listen(destination, options, text));
    }
  }

  void listen() {
    listen([](std::size_t) {});
  }

  std::size_t handled() const { return listeners_.at(0).stats().handled; }

  /// Returns once the broker has confirmed every acknowledgement.
  void await_handled() const {
    for (const auto& listener : listeners_) {
      while (listener.stats().handled < static_cast<std::int64_t>(count_)) {
        expect_count("dead letters", listener.stats().dead, 0);
        std::this_thread::sleep_for(500us);
      }
    }
  }

  void expect_finished() {
    app_.stop();
    for (const auto& seen : tallies_)
      seen.expect_all();
    expect_count("messages handled out of order", out_of_order_, 0);
    expect_unfinished(0);
    expect_unsent(0);
    if (shape_.handler_writes) {
      const auto rows = app_.transaction(
          [](mailroom::transaction& tx) { return tx.query("SELECT COUNT(*) FROM written"); });
      expect_count("rows written", rows.at(0).get<std::size_t>(0), count_);
    }
  }

  /// What the outbox and the spool hold.
  std::size_t unsent() {
    const auto [outbox, spool] = app_.unsent();
    return (outbox ? outbox->depth : 0) + (spool ? spool->depth : 0);
  }

  void expect_unsent(std::size_t expected) { expect_count("unsent messages", unsent(), expected); }

  /// It asks the broker first, since counting a long outbox would slow the sweeper.
  void await_forwarded() {
    while (app_.status().at(0).groups.at(0).ready < static_cast<std::int64_t>(count_) ||
           unsent() > 0)
      std::this_thread::sleep_for(2ms);
  }

  void expect_unfinished(std::size_t expected) {
    const auto status = app_.status();
    for (int index = 0; index < shape_.groups; ++index) {
      const auto& group = status.at(0).groups.at(index);
      if (group.ready) { // Pub/Sub cannot tell.
        expect_count("unfinished messages",
                     *group.ready + group.in_flight.value_or(0) + group.waiting.value_or(0),
                     expected);
      }
    }
  }

private:
  /// Where the peers read a plain queue, naming no group does the same.
  std::string group_name(int index) const {
    return plain_queue_ ? "" : fmt::format("group-{}", index);
  }

  void work_in_order(std::size_t number, const tally& seen) {
    if (number >= shape_.keys && !seen.has(number - shape_.keys))
      ++out_of_order_;
    std::this_thread::sleep_for(shape_.work);
  }

  template <class Make>
  void send_in_bulks(Make make) {
    std::vector<decltype(make(0))> bulk;
    in_parts(count_, bulk_size, [&](std::size_t first, std::size_t end) {
      bulk.clear();
      for (auto number = first; number < end; ++number)
        bulk.push_back(make(number));
      app_.send_batch(destination, bulk);
    });
  }

  std::size_t count_;
  traffic shape_;
  bool plain_queue_;
  std::atomic<std::size_t> out_of_order_ = 0;
  std::deque<tally> tallies_; // Before the app, whose handlers refer to them.
  mailroom::app app_;
  std::vector<mailroom::listener> listeners_;
};

} // namespace bench
