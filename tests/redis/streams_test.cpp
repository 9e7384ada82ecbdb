// What is stored, as other clients of the server see and change it.

#include "redis/instance.hpp"
#include "servers/proxy.hpp"

namespace mailroom::test {
namespace {

struct own_server {
  instance redis;
};

struct streams : own_server, sandbox {
  streams() : sandbox{redis.url()} {}

  std::int64_t length() const { return std::stoll(redis.cli({"XLEN", orders})); }
};

const overrides keep_nothing{{"messaging.retention.max-messages", "0"},
                             {"messaging.db.poll", "10ms"}};

TEST_CASE_METHOD(streams, "rule 11: other clients read our entries") {
  app app{with()};
  app.declare(orders);
  app.send(orders, "plain", {.id = "1"});
  app.send(orders, "rich", {.key = "ada", .headers = {{"a", "\"b\""}}, .id = "2", .priority = 7});
  auto lines = lines_of(redis.cli({"XRANGE", orders, "-", "+"}) + "\n");
  REQUIRE(lines.size() == 16);
  CHECK(texts(lines.begin() + 1, lines.begin() + 5) == texts{"p", "plain", "mailroom-id", "1"});
  CHECK(texts(lines.begin() + 6, lines.end()) == texts{"p", "rich", "k", "ada", "h",
                                                       R"({"a":"\"b\""})", "mailroom-id", "2",
                                                       "mailroom-priority", "7"});
  CHECK_THAT(redis.cli({"XINFO", "GROUPS", orders}), Catch::StartsWith("name\nworkers\n"));
}

TEST_CASE_METHOD(streams, "rule 11: we read other clients' entries, whatever they hold") {
  recorder<message> seen;
  app app{with({{"messaging.db.poll", "20ms"}})};
  app.listen(orders, {.ordered = GENERATE(false, true)}, [&](const message& got, delivery& now) {
    seen.add(got);
    if (got.payload() == "again" && now.attempt() == 1)
      throw std::runtime_error{"once"};
  });
  app.start();
  redis.cli({"XADD", orders, "1-1", "p", "one", "k", "ada", "h", R"({"a":"b","n":5})", "x", "1"});
  redis.cli({"XADD", orders, "1-2", "p", "two", "h", "not JSON"});
  redis.cli({"XADD", orders, "1-3", "sensor", "7", "value", "19.5"});
  redis.cli({"XADD", orders, "1-18446744073709551615", "p", "again"});

  const auto got = seen.wait_for_count(5);
  CHECK(payloads_of(got) ==
        texts{"one", "two", R"({"sensor":"7","value":"19.5"})", "again", "again"});
  CHECK(got[0].id() == "1-1");
  CHECK(got[0].key() == "ada");
  CHECK(got[0].headers() == header_map{{"a", "b"}, {"n", "5"}, {"x", "1"}});
  CHECK(got[1].header("h") == "not JSON");
  CHECK(got[3].id() == got[4].id());
  wait_until_drained(app);
}

TEST_CASE_METHOD(streams, "a header that is not UTF-8 arrives as it was sent") {
  const header_map headers{{"raw", std::string{"\xff\xfe\0\x01\xc3", 5}}};
  recorder<message> seen;
  app app{with()};
  app.listen(orders, [&](const message& got) { seen.add(got); });
  app.start();
  app.send(orders, "x", {.headers = headers});
  CHECK(seen.wait_for_count(1)[0].headers() == headers);
}

TEST_CASE_METHOD(streams, "trimming spares what another client's group has not acknowledged") {
  redis.cli({"XGROUP", "CREATE", orders, "theirs", "0", "MKSTREAM"});
  app app{with(keep_nothing)};
  app.listen(orders, [](std::string_view) {});
  app.start();
  app.send_batch(orders, numbered("m", 1000));
  wait_until_drained(app);

  redis.cli(
      {"XREADGROUP", "GROUP", "theirs", "c", "COUNT", "300", "NOACK", "STREAMS", orders, ">"});
  const auto pending = lines_of(redis.cli({"XREADGROUP", "GROUP", "theirs", "c", "COUNT", "1",
                                           "STREAMS", orders, ">"}))
                           .at(1);
  redis.cli(
      {"XREADGROUP", "GROUP", "theirs", "c", "COUNT", "299", "NOACK", "STREAMS", orders, ">"});
  eventually("trimming", [&] { return length() <= 700; });
  CHECK(kept().front() == "m300");
  CHECK(group_of(app, "theirs").in_flight == 1);

  redis.cli({"XACK", orders, "theirs", pending});
  eventually("trimming", [&] { return length() <= 400; });
  CHECK(kept().front() == "m600");
}

TEST_CASE_METHOD(streams, "trimming spares what lies before the start of every group") {
  app app{with(keep_nothing)};
  app.send_batch(orders, numbered("unread", 300));
  app.declare(orders, {.from = latest});
  app.listen(orders, [](std::string_view) {});
  app.start();
  app.send_batch(orders, numbered("m", 300));
  eventually("trimming", [&] { return length() <= 300; });
  CHECK(kept() == numbered("unread", 300));
}

TEST_CASE_METHOD(streams, "finished work leaves no state behind") {
  app app{with(keep_nothing)};
  app.listen(orders, {.ordered = GENERATE(false, true)}, [](int number, delivery& now) {
    if (number % 7 == 0 && now.attempt() == 1)
      throw std::runtime_error{"once"};
  });
  app.start();
  std::vector<outgoing<int>> batch;
  for (int number = 0; number < 3000; ++number)
    batch.push_back({number, {.key = std::to_string(number % 50), .priority = number % 100 / 99}});
  app.send_batch(orders, batch);
  wait_until_drained(app);
  eventually("trimming", [&] { return length() == 0; });
  const auto beside = "mailroom:1:{" + orders + "}:";
  CHECK(sorted(lines_of(redis.cli({"KEYS", "*"}) + "\n")) ==
        texts{"mailroom:1:destinations", beside + "group:workers", beside + "groups",
              beside + "retention", orders});
}

TEST_CASE_METHOD(streams, "a listener carries on when the server forgets its data or scripts") {
  const auto forgetting =
      GENERATE_REF(texts{"FLUSHALL"}, texts{"SCRIPT", "FLUSH"}, texts{"DEL", orders});
  CAPTURE(forgetting);
  recorder seen;
  gate finish;
  app app{with()};
  app.listen(orders, {.concurrency = 2}, [&](const std::string& payload) {
    seen.add(payload);
    if (payload == "held")
      finish.wait();
  });
  app.start();
  app.send(orders, "held");
  seen.wait_for("held");
  redis.cli(forgetting);
  app.send(orders, "after", {.priority = 1});
  seen.wait_for("after");
  finish.open();
  app.send(orders, "last");
  CHECK(seen.wait_for("last") == texts{"held", "after", "last"});
  app.stop();
}

TEST_CASE_METHOD(streams, "a key of the wrong type troubles only its own destination") {
  const auto broken = orders + ".broken";
  recorder seen;
  app app{with({{"messaging.db.poll", "20ms"}})};
  app.listen(broken, into(seen));
  app.listen(orders, into(seen));
  app.start();
  redis.cli({"SET", broken, "theirs"});
  redis.cli({"CLIENT", "KILL", "TYPE", "normal"});
  CHECK_THAT(refusal_of(app, broken), Contains(broken) && Contains("WRONGTYPE"));
  app.send(orders, "sound");
  seen.wait_for("sound");
  CHECK(redis.cli({"GET", broken}) == "theirs");

  redis.cli({"DEL", broken});
  app.send(broken, "mended");
  seen.wait_for("mended");
}

TEST_CASE_METHOD(streams, "large messages after small ones are not all read at once") {
  const auto transport = transports::open(with());
  const auto link = transport->connect(steady_now() + deadline, {});
  const transports::exchange_request fetch{
      std::make_shared<transports::subscription>(transports::group_spec{orders, "workers"}),
      {},
      {},
      {1000, 1 << 20}};
  const auto fetch_some = [&] {
    for (;;)
      if (auto got = link->exchange(std::vector{&fetch}).at(0).messages; !got.empty())
        return got.size();
  };
  app app{with()};
  app.send(orders, "small");
  REQUIRE(fetch_some() == 1);
  app.send_batch(orders, texts(24, std::string(3 << 20, 'x')));
  redis.cli({"CONFIG", "SET", "client-output-buffer-limit", "normal 48mb 0 0"});
  CHECK(fetch_some() == 1);
  CHECK(group_of(app).ready == 23);
}

TEST_CASE_METHOD(sandbox, "a subscriber that is half open is replaced") {
  proxy network;
  recorder seen;
  app sender{with()};
  app listening{with(server::address{.port = network.port()}.with(brief_timeout))};
  const auto listener = listening.listen(orders, into(seen));
  listening.start();
  sender.send(orders, "before");
  seen.wait_for("before");
  wait_until_idle(listener, 100ms);
  network.fall_silent();
  network.recover();
  sender.send(orders, "after");
  seen.wait_for("after");
}

} // namespace
} // namespace mailroom::test
