// Queues that other applications use too, and what only RabbitMQ's layout has to get right.

#include <csignal>
#include <thread>

#include "amqp/foreigner.hpp"

namespace mailroom::test {
namespace {

struct broker : sandbox {
  foreigner other;
};

const overrides quorum{{"amqp.queue-type", "quorum"}};

TEST_CASE_METHOD(broker, "a plain reader gets what is sent, whenever it comes, beside any groups") {
  const bool with_group = GENERATE(false, true);
  const std::string payload(GENERATE(10, 100'000), 'p');
  recorder seen;
  app app{with()};
  if (with_group)
    app.listen(orders, {.group = "named"}, into(seen));
  app.start();
  app.send(orders, "before");
  other.declare(orders);
  if (!with_group)
    CHECK(other.take(orders).body == "before");
  app.send_batch(orders, texts{payload, "second"});
  CHECK((other.take(orders, 2) == texts{payload, "second"}));
  CHECK(other.count(orders) == 0);

  recorder late;
  app.listen(orders, {.group = "late"}, into(late));
  app.send_batch(orders, texts{payload, "last"});
  CHECK((late.wait_for("last") == texts{payload, "last"}));
  CHECK((other.take(orders, 2) == texts{payload, "last"}));
  if (with_group)
    CHECK((seen.wait_for("last") == texts{"before", payload, "second", payload, "last"}));
}

TEST_CASE_METHOD(broker, "named groups that come first get the backlog, and leave no plain queue") {
  recorder first;
  recorder second;
  app app{with(GENERATE(overrides{}, quorum))};
  app.listen(orders, {.watch = true}, [](std::string_view) {});
  app.send_batch(orders, numbered("m", 600));
  app.listen(orders, {.group = "first"}, into(first));
  app.listen(orders, {.group = "second"}, into(second));
  app.start();
  app.send(orders, "m600");
  CHECK(first.wait_for("m600") == numbered("m", 601));
  CHECK(second.wait_for("m600") == numbered("m", 601));
  CHECK_FALSE(other.count(orders));
}

TEST_CASE_METHOD(broker, "a quorum queue is drained once and in order while the prefetch grows") {
  recorder seen;
  other.declare(orders, {text_field("x-queue-type", "quorum")});
  app app{with()};
  app.send_batch(orders, numbered("m", 10'000));
  app.listen(orders, into(seen));
  app.start();
  auto all = seen.wait_for_count(10'000);
  CHECK((sorted(all) == sorted(numbered("m", 10'000))));
  // On a busy machine the listener may give some back, which such a queue can reorder.
  all.resize(200);
  CHECK(all == numbered("m", 200));
}

TEST_CASE_METHOD(broker, "an auto-delete queue outlives changes of pace, and pauses") {
  recorder seen;
  other.declare_auto_delete(orders);
  app app{with()};
  app.send_batch(orders, numbered("m", 300));
  auto listener = app.listen(orders, into(seen));
  app.start();
  CHECK(seen.wait_for_count(300) == numbered("m", 300));
  listener.pause();
  app.send(orders, "last");
  listener.resume();
  seen.wait_for("last");
}

TEST_CASE_METHOD(broker, "a queue that another consumer keeps to itself holds up no other") {
  recorder seen;
  const auto taken = orders + "-taken";
  std::optional<foreigner> owner{std::in_place};
  owner->declare(taken);
  owner->consume_alone(taken);
  app app{with()};
  app.listen(taken, into(seen));
  app.listen(orders, into(seen));
  app.start();
  for (const auto& payload : numbered("m", 50)) {
    app.send(orders, payload);
    seen.wait_for(payload);
  }
  owner.reset();
  app.send(taken, "ours now");
  seen.wait_for("ours now");
}

TEST_CASE_METHOD(broker, "the names of the broker's queues, and of our own, are refused") {
  const std::string name = GENERATE("amq.orders", "mailroom.catalog", "mailroom.wait.10ms");
  app app{with()};
  CHECK_THROWS_AS(app.send(name, "x"), usage_error);
  CHECK_THROWS_AS(app.declare(name, {.group = "named"}), usage_error);
  CHECK_THROWS_WITH(app.listen(name, [](std::string_view) {}), Contains("another name"));
}

TEST_CASE_METHOD(broker, "a watcher is no reason not to keep a message") {
  recorder watched;
  app app{with()};
  app.listen(orders, {.watch = true}, into(watched));
  app.start();
  app.send_batch(orders, {"a", "b"});
  CHECK(watched.wait_for("b") == texts{"a", "b"});
  CHECK(other.take(orders, 2) == texts{"a", "b"});
}

TEST_CASE_METHOD(broker, "groups that take over under traffic, a little at a time, lose nothing") {
  recorder seen;
  app sender{with()};
  sender.send_batch(orders, numbered("m", 8000));
  app listening{with({{"messaging.timeout", "400ms"}})};
  listening.listen(orders, {.group = "named"}, into(seen));
  int sent = 8000;
  {
    const std::jthread traffic{[&](const std::stop_token& stop) {
      while (!stop.stop_requested())
        sender.send(orders, "m" + std::to_string(sent++));
    }};
    listening.start();
    seen.wait_for_count(1);
  }
  sender.send(orders, "m" + std::to_string(sent));
  CHECK((distinct(seen.wait_for("m" + std::to_string(sent))) == sorted(numbered("m", sent + 1))));
  CHECK_FALSE(other.count(orders));
}

TEST_CASE_METHOD(broker, "a plain reader that is down loses nothing to a new named group") {
  app app{with()};
  if (GENERATE(false, true))
    other.declare(orders);
  app.send(orders, "read");
  other.take(orders);
  app.send(orders, "waits");
  app.declare(orders, {.group = "named"});
  app.send(orders, "both");
  CHECK(other.take(orders, 2) == texts{"waits", "both"});
  CHECK(group_of(app, "named").ready == 1);
}

TEST_CASE_METHOD(broker, "unnamed and named listeners that start together all get the backlog") {
  recorder unnamed;
  recorder named;
  app app{with()};
  app.send_batch(orders, numbered("m", 50));
  app.listen(orders, into(unnamed));
  app.listen(orders, {.group = "named"}, into(named));
  app.start();
  app.send(orders, "m50");
  CHECK(unnamed.wait_for("m50") == numbered("m", 51));
  CHECK(named.wait_for("m50") == numbered("m", 51));
}

TEST_CASE_METHOD(broker,
                 "releases count against no delivery limit, and make no message a suspect") {
  if (GENERATE(false, true))
    other.declare(orders,
                  {text_field("x-queue-type", "quorum"), number_field("x-delivery-limit", 2)});
  app{with()}.send_batch(orders, numbered("m", 3));
  for (int life = 0; life < 5; ++life) {
    recorder seen;
    app stopping{with({{"shutdown.timeout", "20ms"}})};
    std::vector<deferred> held;
    stopping.listen(orders, [&](const std::string& payload, delivery& current) {
      held.push_back(current.defer());
      seen.add(payload + "#" + std::to_string(current.attempt()));
    });
    stopping.start();
    // Suspects would run one at a time.
    CHECK(sorted(seen.wait_for_count(3)) == texts{"m0#1", "m1#1", "m2#1"});
    stopping.stop();
  }
}

TEST_CASE_METHOD(broker, "on a quorum queue too, a message that kills its process is buried") {
  app app{with(quorum)};
  app.send_batch(orders, {"slow0", "poison", "slow1"});
  int deaths = 0;
  for (bool buried = false; !buried && deaths < 10;) {
    process worker{peer({"listen", "obey", "parallel"}, quorum)};
    eventually("a death or a burial", [&] {
      buried = worker.out().find("buried") != std::string::npos;
      return buried || worker.out().find("start poison") != std::string::npos;
    });
    deaths += !buried && worker.wait().status == 128 + SIGKILL ? 1 : 0;
  }
  CHECK(deaths == 5);
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"poison"});
}

TEST_CASE_METHOD(broker, "listing dead letters never runs into their queue's delivery limit") {
  other.declare(orders + ".dlq",
                {text_field("x-queue-type", "quorum"), number_field("x-delivery-limit", 12)});
  app app{with()};
  app.send_batch(orders + ".dlq", {outgoing{"a", {.id = "a"}}, outgoing{"b", {.id = "b"}}});
  for (int walk = 0; walk < 21; ++walk) {
    CAPTURE(walk);
    REQUIRE(sorted(payloads_of(app.dead_letters(orders).list())) == texts{"a", "b"});
  }
  CHECK(app.dead_letters(orders).purge({.id = "b"}) == 1);
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"a"});
}

TEST_CASE_METHOD(broker, "many dead letters are all back, in order, when a listing returns") {
  const auto payloads = numbered("m", 8000);
  app app{with()};
  app.send_batch(orders + ".dlq", payloads);
  for (int walk = 0; walk < 2; ++walk)
    CHECK((payloads_of(app.dead_letters(orders).list()) == payloads));
}

TEST_CASE_METHOD(broker, "a listener that comes to dead letters gets them, and they stay") {
  recorder seen;
  app app{with()};
  app.send_batch(orders + ".dlq", numbered("m", 5));
  app.listen(orders + ".dlq", into(seen));
  app.start();
  CHECK(seen.wait_for_count(5) == numbered("m", 5));
  CHECK(payloads_of(app.dead_letters(orders).list()) == numbered("m", 5));
}

TEST_CASE_METHOD(broker, "another application sees the groups, replays to one and forgets it") {
  {
    app workers{with()};
    workers.declare(orders, {.group = "other"});
    auto listener = workers.listen(orders, [](std::string_view) { throw reject{"no"}; });
    workers.start();
    workers.send(orders, "x");
    wait_until_dead(listener, 1);
  }
  app tool{with({{"application.name", "tool"}})};
  CHECK(status_of(tool, orders).dead == 1);
  CHECK(tool.dead_letters(orders).replay() == 1);
  CHECK(group_of(tool, "workers").ready == 1);
  CHECK(group_of(tool, "other").ready == 1);
  CHECK(tool.forget(orders, "workers"));
  CHECK_FALSE(other.count(orders));
  CHECK_THROWS_WITH(tool.declare(orders, {.group = "past", .from = wall_now() - 1h}),
                    Contains("`from`"));
}

TEST_CASE_METHOD(broker, "a delay ends with no mailroom running, and never early") {
  const auto before = steady_now();
  {
    app sender{with()};
    sender.send(orders, "next year", {.delay = 24h * 365});
    sender.send(orders, "later", {.delay = 1234ms});
    sender.send(orders, "soon", {.delay = 55ms});
    CHECK_THROWS_WITH(sender.send(orders, "x", {.delay = 24h * 2000}), Contains("`delay`"));
  }
  other.declare(orders);
  CHECK(other.take(orders).body == "soon");
  CHECK(other.take(orders).body == "later");
  CHECK(steady_now() - before >= 1234ms);
  CHECK(other.count(orders) == 0);
}

TEST_CASE_METHOD(broker, "a delayed message reaches named groups that came while it waited") {
  recorder seen;
  app app{with()};
  app.send(orders, "x", {.delay = 500ms});
  app.listen(orders, {.group = "named"}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(1) == texts{"x"});
  CHECK_FALSE(other.count(orders));
}

TEST_CASE_METHOD(broker, "the retries of a group that is forgotten hold up no others") {
  recorder seen;
  app app{with()};
  auto listener =
      app.listen(orders, {.group = "retired"}, [](std::string_view) { throw retry_after{700ms}; });
  app.start();
  app.send_batch(orders, numbered("m", 100));
  wait_until_retried(listener, 100);
  listener.stop();
  app.forget(orders, "retired");
  app.listen(orders, [&](const std::string& payload) {
    if (seen.add(payload) == 1)
      throw retry_after{700ms};
  });
  app.send(orders, "x");
  CHECK(seen.wait_for_count(2) == texts{"x", "x"});
}

TEST_CASE_METHOD(broker, "delays for a group that is forgotten leave the wait queues") {
  app app{with()};
  app.declare(orders, {.group = "retired"});
  app.send(orders, "in time", {.delay = 10ms});
  eventually("the first delay to end", [&] { return group_of(app, "retired").ready == 1; });
  const auto before = other.count("mailroom.unrouted");
  app.send(orders, "too late", {.delay = 1s});
  app.forget(orders, "retired");
  if (GENERATE(false, true)) {
    app.declare(orders);
    CHECK(other.take(orders).body == "too late");
  } else {
    eventually("it to be set aside", [&] { return other.count("mailroom.unrouted") > before; });
  }
}

TEST_CASE_METHOD(broker, "a destination can be mapped onto an exchange, a key and a queue") {
  const auto exchange = orders + "-events";
  const auto queue = orders + "-theirs";
  const auto prefix = "amqp.destinations." + orders;
  overrides mapped{{prefix + ".exchange", exchange}, {prefix + ".routing-key", "order.placed"}};
  CHECK_THROWS_WITH(app{with(mapped)}.send(orders, "x"), Contains("no exchange '" + exchange));
  other.declare_exchange(exchange, "topic");
  CHECK_THROWS_WITH(app{with(mapped)}.send(orders, "x"), Contains("no queue is known"));
  CHECK_THROWS_WITH(app{with(mapped)}.send(orders, "x", {.delay = 1s}), Contains("no queue"));
  CHECK_THROWS_WITH(app{with({{prefix + ".routing-key", "k"}})}, Contains(".exchange"));

  other.declare(queue, {number_field("x-max-priority", 5)});
  other.bind(queue, exchange, "order.*");
  mapped[prefix + ".queue"] = queue;
  recorder unnamed;
  recorder named;
  app app{with(mapped)};
  app.listen(orders, [&](const std::string& payload) {
    if (unnamed.add(payload) == 1)
      throw std::runtime_error{"once"};
  });
  app.listen(orders, {.group = "named"}, into(named));
  app.start();
  app.send(orders, "ours");
  unnamed.wait_for_count(2);
  other.send(exchange, "order.placed", "theirs");
  app.send(orders, "delayed", {.delay = 20ms});
  CHECK(sorted(unnamed.wait_for_count(4)) == texts{"delayed", "ours", "ours", "theirs"});
  CHECK(sorted(named.wait_for_count(3)) == texts{"delayed", "ours", "theirs"});
  CHECK_FALSE(other.count(orders));
}

TEST_CASE_METHOD(broker, "the content type is the user's, or else follows the payload") {
  const auto [payload, given, type, encoding] =
      GENERATE(Catch::Generators::table<std::string, std::string, std::string, std::string>({
          {R"({"id":1})", "", "application/json", ""},
          {"[1]\n", "", "application/json", ""},
          {"größe", "", "text/plain", "UTF-8"},
          {"\xff\xfe", "", "application/octet-stream", ""},
          {"{}", "application/cloudevents+json", "application/cloudevents+json", ""},
      }));
  header_map headers{{"__TypeId__", "order"}};
  if (!given.empty())
    headers["content-type"] = given;
  recorder<header_map> seen;
  other.declare(orders);
  app app{with()};
  app.listen(orders, {.group = "named"}, [&](const message& got) { seen.add(got.headers()); });
  app.start();
  app.send(orders, payload, {.key = "ada", .headers = headers});
  const auto letter = other.take(orders);
  CHECK(letter.content_type == type);
  CHECK(letter.content_encoding == encoding);
  CHECK(letter.headers.at("__TypeId__") == "order");
  CHECK(letter.headers.at("mailroom-key") == "ada");
  CHECK(seen.wait_for_count(1).at(0) == headers);
}

TEST_CASE_METHOD(broker,
                 "a foreign message keeps one id and its headers, as text, through retries") {
  recorder<message> seen;
  app app{with()};
  auto listener = app.listen(orders, [&](const message& got) {
    seen.add(got);
    throw std::runtime_error{"no"};
  });
  app.start();
  const fields inner{number_field("a", 1)};
  const fields headers{number_field("count", -7),
                       {bytes("rush"), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}},
                       {bytes("ratio"), {AMQP_FIELD_KIND_F64, {.f64 = 0.25}}},
                       {bytes("nested"), {AMQP_FIELD_KIND_TABLE, {.table = table(inner)}}}};
  other.send("", orders, "{}",
             {._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG,
              .content_type = bytes("application/json"),
              .headers = table(headers)});
  wait_until_dead(listener, 1);
  const auto id = std::string{app.dead_letters(orders).list().at(0).id()};
  CHECK_FALSE(id.empty());
  for (const auto& got : seen.wait_for_count(3)) {
    CHECK(got.id() == id);
    CHECK(got.headers() == header_map{{"content-type", "application/json"},
                                      {"count", "-7"},
                                      {"nested", "{a=1}"},
                                      {"ratio", "0.25"},
                                      {"rush", "true"}});
  }
  other.send("", orders, "[]");
  CHECK(seen.wait_for_count(4).at(3).id() != id);
}

TEST_CASE_METHOD(broker, "headers that RabbitMQ could not carry are refused by name") {
  app app{with()};
  const auto send = [&](header_map headers) {
    app.send(orders, "x", {.headers = std::move(headers)});
  };
  CHECK_THROWS_WITH(send({{"CC", "ada"}}), Contains("'CC'"));
  CHECK_THROWS_WITH(send({{std::string(256, 'n'), ""}}), Contains("255"));
  header_map many;
  for (auto& name : numbered("", 14'000))
    many[std::move(name)];
  CHECK_THROWS_WITH(send(many), Contains("frame"));
  CHECK_THROWS_WITH(app.send(orders, "x", {.priority = 1}), Contains("priority"));
  CHECK_FALSE(other.count(orders));
}

TEST_CASE_METHOD(broker,
                 "a foreign client calls a listener by direct reply-to, also past a retry") {
  app app{with()};
  app.listen(orders, [](const std::string& text, delivery& current) {
    if (current.attempt() == 1)
      throw std::runtime_error{"once"};
    return text + "!";
  });
  app.start();
  const auto reply = other.call(orders, "hello", "17");
  CHECK(reply.body == "hello!");
  CHECK(reply.correlation_id == "17");
}

TEST_CASE_METHOD(broker, "a foreign listener answers a request, whose queue goes with its app") {
  other.declare(orders);
  foreigner::letter request;
  {
    app app{with()};
    auto reply =
        std::async(std::launch::async, [&] { return app.request<std::string>(orders, "hello"); });
    request = other.take(orders);
    other.send("", request.reply_to, "hello!",
               {._flags = AMQP_BASIC_CORRELATION_ID_FLAG,
                .correlation_id = bytes(request.correlation_id)});
    CHECK(reply.get() == "hello!");
  }
  CHECK_FALSE(other.count(request.reply_to));
}

TEST_CASE_METHOD(broker, "a temporary queue that nobody renews is deleted") {
  const transports::group_spec group{
      .destination = "mailroom.reply." + orders, .name = "g", .temporary = true};
  const auto transport = transports::open(with({{"messaging.lease", "1s"}}));
  transport->connect(steady_now() + deadline, {})->declare({&group, 1});
  // Asking the queue itself would renew it.
  eventually("the queue to go", [&] {
    return rabbitmqctl({"list_queues", "name"}).find(group.destination) == std::string::npos;
  });
}

TEST_CASE_METHOD(broker, "large messages that follow small ones are not hoarded, and keep order") {
  recorder seen;
  app app{with({{"messaging.max-in-flight-size", "256KiB"}})};
  auto payloads = numbered("m", 3000);
  for (auto& large : numbered(std::string(100'000, 'x'), 60))
    payloads.push_back(std::move(large));
  app.send_batch(orders, payloads);
  app.listen(orders, into(seen));
  app.start();
  CHECK((seen.wait_for_count(payloads.size()) == payloads));
}

} // namespace
} // namespace mailroom::test
