// Requests and their replies, and the calls that never wait.

#include "conformance/sandbox.hpp"

namespace mailroom::test {

struct sum {
  int left;
  int right;
};
BOOST_DESCRIBE_STRUCT(sum, (), (left, right))

namespace {

int add(const sum& asked) {
  return asked.left + asked.right;
}

std::string text_of(const std::exception_ptr& failure) {
  try {
    if (failure)
      std::rethrow_exception(failure);
    return "sent";
  } catch (const overloaded& cause) {
    return std::string{"overloaded: "} + cause.what();
  }
}

TEST_CASE_METHOD(sandbox, "each request gets what its handler returned, before any start") {
  app server{with()};
  server.listen(orders, {.concurrency = 4}, add);
  server.start();
  app first{with()};
  app second{with()};
  CHECK(first.request<int>(orders, sum{2, 3}) == 5);
  CHECK(first.request<std::string>(orders, sum{1, 1}) == "2");
  first.request<void>(orders, sum{0, 0});
  CHECK_THROWS_WITH(first.request<sum>(orders, sum{1, 1}), Contains("not of the type"));

  std::vector<std::future<int>> replies;
  replies.reserve(many(400));
  for (int number = 0; number < many(400); ++number)
    replies.push_back(
        (number % 2 == 0 ? first : second).request_async<int>(orders, sum{number, 1}));
  for (int number = 0; number < many(400); ++number)
    REQUIRE(replies[number].get() == number + 1);
  CHECK(std::ranges::none_of(first.status(), is_reply_channel, &destination_status::name));
}

TEST_CASE_METHOD(sandbox,
                 "a reply comes from a retry, a token or a batch, and not from a watcher") {
  recorder<std::shared_ptr<deferred>> held;
  app app{with()};
  app.listen(orders, {.watch = true}, [](std::string_view) { return "from a watcher"; });
  app.listen(orders, {.group = "audit"}, [](std::string_view) {});
  app.listen(orders, [&](std::string_view asked, delivery& current) {
    if (asked == "defer")
      return void(held.add(std::make_shared<deferred>(current.defer())));
    current.reply("attempt " + std::to_string(current.attempt()));
    if (current.attempt() == 1)
      throw std::runtime_error{"once"};
  });
  app.listen_batch(orders + "-batch", [](batch<sum>& sums) {
    for (std::size_t index = 0; index < sums.size(); ++index)
      sums.reply(index, add(sums[index]));
  });
  app.start();
  CHECK(app.request<std::string>(orders, "retry") == "attempt 2");
  auto later = app.request_async<std::string>(orders, "defer");
  held.wait_for_count(1)[0]->reply("from a token");
  CHECK(later.get() == "from a token");
  CHECK(app.request<int>(orders + "-batch", sum{4, 5}) == 9);
}

TEST_CASE_METHOD(sandbox, "a handler's final failure reaches the caller") {
  app app{with({{"limits.payload", "1KiB"}})};
  app.listen(orders, [](std::string_view asked) {
    if (asked == "fail")
      throw std::runtime_error{"out of stock"};
    return std::string(2000, 'x');
  });
  app.start();
  CHECK_THROWS_MATCHES(app.request<std::string>(orders, "fail"), request_failed,
                       Catch::Message("the request to '" + orders +
                                      "' failed in the group 'workers': out of stock"));
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"fail"});
  CHECK_THROWS_WITH(app.request<std::string>(orders, "large"), Contains("limits.payload"));
}

TEST_CASE_METHOD(sandbox, "a request that timed out is not handled, and holds up no later one") {
  recorder seen;
  app app{with()};
  app.declare(orders);
  auto patient = app.request_async<std::string>(orders, "patient");
  CHECK_THROWS_AS(app.request<std::string>(orders, "hasty", {.timeout = 50ms}), request_timed_out);
  const auto expired = wall_now() + 5ms;
  eventually("the clock", [&] { return wall_now() > expired; });
  auto listener =
      app.listen(orders, [&](const std::string& asked) { return seen.add(asked), asked; });
  app.start();
  CHECK(patient.get() == "patient");
  CHECK(app.request<std::string>(orders, "next") == "next");
  CHECK(seen.items() == texts{"patient", "next"});
}

TEST_CASE_METHOD(sandbox, "a reply channel goes with its app, and a late reply leaves nothing") {
  recorder channels;
  gate answer;
  app server{with()};
  auto listener = server.listen(orders, [&](const message& asked) {
    channels.add(std::string{asked.header(reply_to_header).value()});
    answer.wait();
    return "late";
  });
  server.start();
  std::future<std::string> reply;
  {
    app caller{with()};
    reply = caller.request_async<std::string>(orders, "x");
    channels.wait_for_count(1);
    caller.stop();
    CHECK_THROWS_AS(caller.request<std::string>(orders, "x"), unavailable);
  }
  CHECK_THROWS_AS(reply.get(), unavailable);
  answer.open();
  wait_until_handled(listener, 1);
  CHECK(server.dead_letters(orders).list().empty());
  if (can().retention)
    CHECK(link()->inspect(channels.items()[0]).empty());
}

TEST_CASE_METHOD(sandbox, "a reply channel keeps no replies, and lapses with its process") {
  if (!can().retention)
    return;
  const std::string channel = std::string{reply_channel_prefix} + orders;
  app app{with(short_lease)};
  app.listen(orders, [](const message& asked) { return *asked.header(reply_to_header); });
  app.start();
  const auto own = app.request<std::string>(orders, "x");
  eventually("the reply to go", [&] { return link()->inspect(own).at(0).kept == 0; });

  const transports::group_spec abandoned{.destination = channel, .name = "g", .temporary = true};
  const auto broker = transports::open(with(short_lease));
  const auto owner = broker->connect(steady_now() + deadline, {});
  owner->set_deadline(steady_now() + deadline);
  owner->declare({&abandoned, 1});
  eventually("the channel to go", [&] {
    owner->maintain();
    return owner->inspect(channel).empty();
  });
}

TEST_CASE_METHOD(sandbox, "a handler that is draining still gets its reply") {
  gate running;
  gate stopping;
  recorder<int> results;
  app server{with()};
  server.listen(orders + "-sums", add);
  server.start();
  app app{with()};
  app.listen(orders, [&](std::string_view) {
    running.open();
    stopping.wait();
    results.add(app.request<int>(orders + "-sums", sum{1, 2}));
  });
  app.start();
  app.send(orders, "x");
  running.wait();
  app.request_stop();
  stopping.open();
  app.stop();
  CHECK(results.items() == std::vector{3});
}

TEST_CASE_METHOD(sandbox, "a header cannot turn a reply into a send to any destination") {
  app app{with()};
  auto listener = app.listen(orders + "-in", [](std::string_view) { return "forged"; });
  app.start();
  app.send(orders + "-in", "x", {.headers = {{std::string{reply_to_header}, orders}}});
  wait_until_handled(listener, 1);
  CHECK(kept().empty());
}

TEST_CASE_METHOD(sandbox, "a bad request is refused, as is one inside a transaction") {
  app app{with({{"db.url", "sqlite:own.db"}})};
  CHECK_THROWS_WITH(app.request<int>(orders, "x", {.timeout = 0s}), Contains("timeout"));
  CHECK_THROWS_WITH(app.request<int>(orders, "x", {.priority = 10}), Contains("priority"));
  CHECK_THROWS_WITH(app.transaction([&](transaction&) { app.request<int>(orders, "x"); }),
                    Contains("before the transaction"));
  CHECK(kept().empty());
}

TEST_CASE_METHOD(sandbox, "send_then and request_then call back, and say when there is no room") {
  recorder outcomes;
  const auto note = [&](std::string_view, const std::exception_ptr& failure) {
    outcomes.add(text_of(failure));
  };
  app app{with({{"messaging.destinations." + orders + ".max-backlog", "3"}})};
  app.listen(orders + "-sums", add);
  app.start();
  app.request_then(orders + "-sums", sum{1, 2}, {},
                   [&](const message* reply, const std::exception_ptr& failure) {
                     outcomes.add(failure ? "failed" : std::string{reply->payload()});
                   });
  CHECK(outcomes.wait_for_count(1) == texts{"3"});
  CHECK_THROWS_AS(app.send_then(orders, "x", {.priority = 10}, note), usage_error);
  if (!can().exact_status)
    return;
  for (const auto& payload : numbered("m", 4))
    app.send_then(orders, payload, {}, note);
  const auto all = outcomes.wait_for_count(5);
  CHECK(starting_with("sent", all).size() == 3);
  CHECK_THAT(starting_with("overloaded", all).at(0), Contains("max-backlog"));
  CHECK(kept() == numbered("m", 3));
}

} // namespace
} // namespace mailroom::test
