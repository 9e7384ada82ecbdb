// What goes in comes out: sends, handler shapes, codecs, interceptors and limits.

#include <array>
#include <thread>

#include "conformance/sandbox.hpp"

namespace mailroom::test {

struct order {
  std::int64_t id;
  std::string customer;
  std::optional<std::string> note;

  bool operator==(const order&) const = default;
};
BOOST_DESCRIBE_STRUCT(order, (), (id, customer, note))

struct celsius {
  int degrees;
};

} // namespace mailroom::test

template <>
struct mailroom::codec<mailroom::test::celsius> {
  static std::string encode(test::celsius value) { return std::to_string(value.degrees) + "C"; }
  static test::celsius decode(std::string_view text) { return {std::stoi(std::string{text})}; }
};

namespace mailroom::test {
namespace {

template <class Call>
void check_refused(const std::string& naming, Call call) {
  INFO("the refusal names " << naming);
  CHECK_THROWS_MATCHES(call(), usage_error, Catch::Predicate<usage_error>([&](const auto& cause) {
                         return std::string_view{cause.what()}.find(naming) != std::string::npos;
                       }));
}

TEST_CASE_METHOD(sandbox, "rule 1: a send that returned is in the broker") {
  app sender{with()};
  sender.send(orders, "one");
  CHECK(kept() == texts{"one"});
  sender.send_async(orders, "two").get();
  CHECK_THAT(kept(), in_turn({"one", "two"}));
  sender.send_batch(orders, {"three", "four"});
  sender.send_batch(orders, texts{});
  CHECK_THAT(kept(), in_turn({"one", "two", "three", "four"}));
}

TEST_CASE_METHOD(sandbox, "rule 1: an id survives retries and replays") {
  recorder ids;
  app app{with()};
  auto listener = app.listen(orders, [&](const message& received) {
    if (ids.add(std::string{received.id()}) <= 3)
      throw std::runtime_error{"not yet"};
  });
  app.start();
  const std::string chosen = GENERATE("", "invoice-17");
  auto id = app.send(orders, "x", {.id = chosen});
  CHECK((chosen.empty() ? !id.empty() : id == chosen));
  wait_until_dead(listener, 1);
  app.dead_letters(orders).replay();
  CHECK(ids.wait_for_count(4) == texts(4, id));
}

TEST_CASE_METHOD(sandbox, "threads that send at once keep their own order and distinct ids") {
  recorder ids;
  const texts senders{"a", "b", "c", "d"};
  app app{with({{"messaging.max-pending", "8"}})};
  {
    std::vector<std::jthread> threads;
    for (const auto& sender : senders)
      threads.emplace_back([&] {
        std::vector<std::future<std::string>> pending;
        for (const auto& payload : numbered(sender, 100))
          pending.push_back(app.send_async(orders, payload));
        for (auto& sent : pending)
          ids.add(sent.get());
      });
  }
  CHECK(distinct(ids.items()).size() == 400);
  for (const auto& sender : senders)
    CHECK_THAT(starting_with(sender, kept()), in_turn(numbered(sender, 100)));
}

TEST_CASE_METHOD(sandbox, "a reader skips nothing while several connections commit at once") {
  recorder seen;
  const texts senders{"a", "b", "c", "d"};
  app reader{with()};
  reader.listen(orders, into(seen));
  reader.start();
  std::vector<std::future<void>> sending;
  for (const auto& sender : senders)
    sending.push_back(std::async(std::launch::async, [&, settings = with()] {
      app own{settings};
      for (const auto& payload : numbered(sender, 50))
        own.send(orders, payload);
    }));
  for (auto& each : sending)
    each.get();
  for (const auto& sender : senders)
    CHECK_THAT(starting_with(sender, seen.wait_for_count(200)), in_turn(numbered(sender, 50)));
}

TEST_CASE_METHOD(sandbox, "a long batch arrives whole and in order") {
  recorder seen;
  app app{with()};
  app.listen(orders, into(seen));
  app.start();
  auto payloads = numbered(std::string(2000, 'x'), many(5000));
  app.send_batch(orders, payloads);
  CHECK(in_turn(payloads).match(seen.wait_for_count(payloads.size())));
}

TEST_CASE_METHOD(sandbox, "stopping waits for queued sends, and sending works afterwards") {
  {
    app app{with()};
    app.start();
    for (const auto& payload : numbered("m", 50))
      static_cast<void>(app.send_async(orders, payload));
    app.stop();
    CHECK_THAT(kept(), in_turn(numbered("m", 50)));
    app.send(orders, "m50");
    CHECK((status_of(app, orders).kept == 51 || !can().exact_status));
    CHECK_THROWS_AS(app.start(), usage_error);
    static_cast<void>(app.send_async(orders, "m51"));
  }
  CHECK_THAT(kept(), in_turn(numbered("m", 52)));
}

TEST_CASE_METHOD(sandbox, "a handler takes a struct, text, bytes or the whole message") {
  recorder<order> typed;
  recorder raw;
  app app{with()};
  app.listen(orders, {.group = "typed"}, [&](const order& placed) { typed.add(placed); });
  app.listen(orders, {.group = "text"}, into(raw));
  app.listen(orders, {.group = "view"}, [&](std::string_view text) { raw.add(std::string{text}); });
  app.listen(orders, {.group = "bytes"}, [&](std::span<const std::byte> bytes) {
    raw.add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  app.listen(orders, {.group = "whole"},
             [&, only_moves = std::make_unique<int>()](const message& received, delivery&) {
               raw.add(std::string{received.payload()});
             });
  app.start();
  const order placed{9'007'199'254'740'993, "ada", "by the door"};
  app.send(orders, placed);
  CHECK(typed.wait_for_count(1) == std::vector{placed});
  CHECK(raw.wait_for_count(4) ==
        texts(4, R"({"id":9007199254740993,"customer":"ada","note":"by the door"})"));

  app.send(orders, R"({"customer": "bob", "added_later": [1], "id": 2})");
  CHECK(typed.wait_for_count(2).back() == order{2, "bob"});
}

TEST_CASE_METHOD(sandbox, "rule 11: payload, key and headers arrive as they were sent") {
  std::string every_byte;
  for (int value = 0; value < 256; ++value)
    every_byte += static_cast<char>(value);
  const header_map headers{{"trace", "a=b;\"c\"\n'd'"}, {"empty", ""}, {"größe", "Ünï"}};
  const std::string key = "'; drop table x; -- ключ";
  recorder<message> seen;
  app app{with()};
  app.send(orders, std::as_bytes(std::span{every_byte}), {.key = key, .headers = headers});
  app.send_batch(orders, std::array{outgoing{std::string{}, {.id = "blank"}}});
  CHECK_THAT(kept(), in_turn({every_byte, ""}));

  app.listen(orders, {.ordered = can().ordered}, [&](const message& got) { seen.add(got); });
  app.start();
  auto received = seen.wait_for_count(2);
  app.stop();
  CHECK_THAT(payloads_of(received), in_turn({every_byte, ""}));
  std::ranges::sort(received, std::greater{}, &message::payload);
  CHECK(received[0].destination() == orders);
  CHECK(received[0].key() == key);
  CHECK(received[0].headers() == headers);
  CHECK(received[0].header("empty") == "");
  CHECK_FALSE(received[0].header("missing"));
  CHECK(received[1].id() == "blank");
  CHECK(received[1].key().empty());
  CHECK(received[1].headers().empty());
}

TEST_CASE_METHOD(sandbox, "a user's codec shapes the payload") {
  recorder<int> degrees;
  app app{with()};
  auto listener = app.listen(orders, [&](celsius value) { degrees.add(value.degrees); });
  app.start();
  app.send(orders, "warm");
  app.send(orders, celsius{21});
  CHECK(degrees.wait_for_count(1) == std::vector{21});
  wait_until_dead(listener, 1);
  CHECK(listener.stats().retried == 0);
  if (can().late_groups)
    CHECK_THAT(kept(), in_turn({"warm", "21C"}));
}

TEST_CASE_METHOD(sandbox, "interceptors wrap sends and handlers, the first outermost") {
  recorder events;
  app app{with()};
  for (std::string name : {"outer", "inner"})
    app.intercept({
        .handle =
            [&, name](handling& call, const proceed& next) {
              events.add(name + " " + call.group());
              next();
              events.add(name + " end");
            },
        .send =
            [name](sending& call, const proceed& next) {
              for (auto& each : call.messages)
                each.options.headers["via"] += name + ";";
              next();
            },
    });
  app.listen(orders, [&](const message& got) { events.add(std::string{*got.header("via")}); });
  app.start();
  SECTION("send") {
    app.send(orders, "x");
  }
  SECTION("send_async") {
    app.send_async(orders, "x").get();
  }
  SECTION("send_batch") {
    app.send_batch(orders, {"x"});
  }
  CHECK(events.wait_for_count(5) ==
        texts{"outer workers", "inner workers", "outer;inner;", "inner end", "outer end"});
}

TEST_CASE_METHOD(sandbox, "an interceptor can drop, skip and reject") {
  recorder seen;
  app app{with()};
  app.intercept({.send = [](sending& call, const proceed& next) {
    if (call.messages.at(0).value != "drop")
      next();
  }});
  app.intercept({.handle = [](handling& call, const proceed& next) {
    if (call.message().payload() == "reject")
      throw reject{"not allowed"};
    if (call.message().payload() != "skip")
      next();
  }});
  auto listener = app.listen(orders, into(seen));
  app.start();
  app.send_async(orders, "drop").get();
  for (const char* payload : {"drop", "skip", "reject", "pass"})
    app.send(orders, payload);
  wait_until_handled(listener, 2);
  wait_until_dead(listener, 1);
  if (can().late_groups)
    CHECK_THAT(kept(), in_turn({"skip", "reject", "pass"}));
  CHECK(seen.items() == texts{"pass"});
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"reject"});
}

TEST_CASE_METHOD(sandbox, "a destination's name may hold a placeholder") {
  app app{with()};
  app.send("${NO_SUCH_VARIABLE:" + orders + "}", "x");
  CHECK(kept() == texts{"x"});
}

TEST_CASE_METHOD(sandbox, "a message past a limit is refused by name, and nothing is stored") {
  app app{with()};
  const std::string too_big((16 << 20) + 1, 'x');
  check_refused("limits.payload", [&] { app.send(orders, too_big); });
  check_refused("limits.payload", [&] { static_cast<void>(app.send_async(orders, too_big)); });
  check_refused("limits.payload", [&] { app.send_batch(orders, texts{"small", too_big}); });
  check_refused("limits.headers", [&] {
    app.send(orders, "x", {.headers = {{"big", std::string(64 << 10, 'x')}}});
  });
  check_refused("priority", [&] { app.send(orders, "x", {.priority = 10}); });
  check_refused("priority", [&] { app.send(orders, "x", {.priority = -1}); });
  check_refused("delay", [&] { app.send(orders, "x", {.delay = -1s}); });
  check_refused("expires", [&] { app.send(orders, "x", {.expires = -1s}); });
  if (!can().priority)
    check_refused("priority", [&] { app.send(orders, "x", {.priority = 1}); });
  if (!can().delay)
    check_refused("delay", [&] { app.send(orders, "x", {.delay = 1s}); });
  app.send(orders, "marker");
  CHECK(kept() == texts{"marker"});
}

TEST_CASE_METHOD(sandbox, "a bad name is refused") {
  app app{with()};
  const auto name = GENERATE(as<std::string>{}, "two words", "a/b", "a*", "it's", ":a", "line\n",
                             std::string("a\0b", 3), std::string(201, 'n'));
  CAPTURE(name);
  check_refused("destination", [&] { app.send(name, "x"); });
  check_refused("destination", [&] { app.listen(name, [](std::string_view) {}); });
  check_refused("destination", [&] { app.dead_letters(name).list(); });
  check_refused("group", [&] { app.listen(orders, {.group = name}, [](std::string_view) {}); });
  check_refused("group", [&] { app.declare(orders, {.group = name}); });
  check_refused("destination", [&] { app.send("", "x"); });
}

TEST_CASE_METHOD(sandbox, "a bad listener option is refused by name") {
  app app{with()};
  auto check_option = [&](const std::string& name, const listen_options& options) {
    check_refused(name, [&] { app.listen_batch(orders, options, [](batch<std::string>&) {}); });
  };
  check_option("concurrency", {.concurrency = 0});
  check_option("attempts", {.retry = {.max_attempts = 0}});
  check_option("backoff", {.retry = {.backoff = -1s}});
  check_option("multiplier", {.retry = {.multiplier = 0.5}});
  check_option("timeout", {.timeout = 0s});
  check_option("batch_size", {.batch_size = 0});
  check_option("watch", {.group = "named", .watch = true});
  if (!can().ordered)
    check_option("ordered", {.ordered = true});
}

} // namespace
} // namespace mailroom::test
