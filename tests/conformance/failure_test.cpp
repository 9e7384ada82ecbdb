// Handlers that fail: retries, dead letters, batches and deferred messages.

#include "conformance/sandbox.hpp"

namespace mailroom::test {

struct parcel {
  int weight;
};
BOOST_DESCRIBE_STRUCT(parcel, (), (weight))

namespace {

std::string numbered_attempt(std::string_view payload, int attempt) {
  return std::string{payload} + "#" + std::to_string(attempt);
}

/// A handler that records `payload#attempt`, then does as `act` does.
auto recording(recorder<>& seen, std::function<void(std::string_view, delivery&)> act) {
  return [&seen, act = std::move(act)](std::string_view payload, delivery& current) {
    seen.add(numbered_attempt(payload, current.attempt()));
    act(payload, current);
  };
}

void fail_if_bad(std::string_view payload, delivery&) {
  if (payload.starts_with("bad"))
    throw std::runtime_error{"out of stock"};
}

void reject_all(std::string_view) {
  throw reject{"no"};
}

TEST_CASE_METHOD(sandbox, "rules 4 and 5: three attempts, then the dead letters, whole") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, {.group = "shipping"}, recording(seen, fail_if_bad));
  app.start();
  auto id = app.send(orders, "bad", {.key = "ada", .headers = {{"trace", "t1"}}});
  wait_until_dead(listener, 1);
  CHECK(seen.items() == texts{"bad#1", "bad#2", "bad#3"});
  CHECK(listener.stats().retried == 2);
  CHECK(listener.stats().handled == 0);

  auto dead = app.dead_letters(orders).list();
  REQUIRE(payloads_of(dead) == texts{"bad"});
  CHECK(dead[0].id() == id);
  CHECK(dead[0].key() == "ada");
  CHECK(dead[0].headers() == header_map{{"trace", "t1"},
                                        {"mailroom-error", "out of stock"},
                                        {"mailroom-origin", orders},
                                        {"mailroom-group", "shipping"}});
  wait_until_drained(app, "shipping");
}

TEST_CASE_METHOD(sandbox, "rule 4: the backoff grows, up to its cap") {
  recorder<instant> times;
  app app{with()};
  // Without the cap, the third wait would pass the deadline.
  app.listen(
      orders,
      {.retry = {.max_attempts = 4, .backoff = 20ms, .multiplier = 100, .max_backoff = 150ms}},
      [&](std::string_view) {
        times.add(steady_now());
        throw 42; // NOLINT: what is thrown need not be an exception
      });
  app.start();
  app.send(orders, "x");
  auto at = times.wait_for_count(4);
  CHECK(at[1] - at[0] >= 15ms);
  CHECK(at[2] - at[1] >= 115ms);
  CHECK(at[3] - at[2] >= 115ms);
}

TEST_CASE_METHOD(sandbox, "rule 4: attempts can be unlimited") {
  app app{with()};
  auto listener = app.listen(orders, {.retry = {.max_attempts = unlimited, .backoff = 0ms}},
                             [](std::string_view, delivery& current) {
                               if (current.attempt() < 20)
                                 throw std::runtime_error{"again"};
                             });
  app.start();
  app.send(orders, "x");
  wait_until_handled(listener, 1);
  CHECK(listener.stats().retried == 19);
}

TEST_CASE_METHOD(sandbox, "rule 4: a long wait holds up neither a short one nor other messages") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, recording(seen, [&](std::string_view payload, delivery&) {
                               if (payload == "long")
                                 throw retry_after{1h};
                               if (seen.items().size() == 2)
                                 throw retry_after{20ms};
                             }));
  app.start();
  app.send(orders, "long");
  wait_until_retried(listener, 1);
  app.send(orders, "short");
  CHECK(seen.wait_for_count(3) ==
        texts{"long#1", "short#1", can().free_release ? "short#1" : "short#2"});
  check_figures(app, {.waiting = 1});
}

TEST_CASE_METHOD(sandbox, "rule 4: a waiting retry lives in the broker, with its attempt") {
  recorder seen;
  {
    app first{with({{"messaging.retry.backoff", "200ms"}})};
    auto listener =
        first.listen(orders, [&](std::string_view) { throw std::runtime_error{"later"}; });
    first.start();
    first.send(orders, "x");
    wait_until_retried(listener, 1);
  }
  app second{with()};
  second.listen(orders, recording(seen, fail_if_bad));
  second.start();
  CHECK(seen.wait_for_count(1).at(0) != "x#1");
}

TEST_CASE_METHOD(sandbox, "rule 4: reject and an undecodable payload skip the retries") {
  app app{with()};
  auto listener = app.listen(orders, [](const parcel&) { throw reject{"too heavy"}; });
  app.start();
  app.send_batch(orders, {R"({"weight": 99})", R"({"weight": "some"})", "not JSON"});
  wait_until_dead(listener, 3);
  CHECK(listener.stats().retried == 0);
  const auto dead = app.dead_letters(orders).list();
  CHECK(error_of(dead, R"({"weight": 99})") == "too heavy");
  CHECK_THAT(error_of(dead, R"({"weight": "some"})"), Contains("weight"));
}

TEST_CASE_METHOD(sandbox, "rule 4: retry_after and an outage cost no attempt") {
  if (!can().free_release)
    return;
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, {.retry = {.max_attempts = 1}},
                             recording(seen, [&](std::string_view, delivery&) {
                               if (seen.items().size() <= 2)
                                 throw retry_after{5ms};
                               if (seen.items().size() <= 4)
                                 throw unavailable{"the database is away"};
                             }));
  app.start();
  app.send(orders, "x");
  wait_until_handled(listener, 1);
  CHECK(seen.items() == texts(5, "x#1"));
}

TEST_CASE_METHOD(sandbox, "a filter says which exceptions are retried") {
  recorder seen;
  app app{with()};
  auto filter = GENERATE(&only<std::runtime_error>, &all_but<std::logic_error>);
  auto listener = app.listen(orders, {.retry = {.max_attempts = 2, .when = filter}},
                             recording(seen, [](std::string_view payload, delivery&) {
                               if (payload == "logic")
                                 throw std::invalid_argument{"for good"};
                               throw std::range_error{"for now"};
                             }));
  app.start();
  app.send_batch(orders, {"logic", "runtime"});
  wait_until_dead(listener, 2);
  CHECK_THAT(seen.items(), in_turn({"logic#1", "runtime#1", "runtime#2"}));
}

TEST_CASE_METHOD(sandbox, "rules 4 and 5: a retry and a replay reach only the group that failed") {
  recorder failing;
  recorder others;
  recorder late;
  app app{with()};
  auto listener = app.listen(orders, {.group = "failing"}, recording(failing, fail_if_bad));
  app.listen(orders, {.group = "other"}, into(others));
  app.start();
  app.send(orders, "bad");
  wait_until_dead(listener, 1);
  CHECK(app.dead_letters(orders).replay() == 1);
  wait_until_dead(listener, 2);
  CHECK(failing.items() == texts{"bad#1", "bad#2", "bad#3", "bad#1", "bad#2", "bad#3"});
  CHECK(app.dead_letters(orders).list().size() == 1);

  app.listen(orders, {.group = "late"}, into(late));
  app.send(orders, "marker");
  others.wait_for("marker");
  late.wait_for_count(can().late_groups ? 2 : 1);
  wait_until_drained(app, "other");
  wait_until_drained(app, "late");
  CHECK(sorted(others.items()) == texts{"bad", "marker"});
  CHECK(sorted(late.items()) == (can().late_groups ? texts{"bad", "marker"} : texts{"marker"}));
}

TEST_CASE_METHOD(sandbox, "rule 5: the limits leave room for a dead letter, and for its replay") {
  const auto longest = orders + std::string(200 - orders.size(), 'n');
  const header_map headers{{"h", std::string((64 << 10) - 100, 'h')}};
  const auto payload = largest_payload(longest, headers);
  recorder<message> seen;
  app app{with()};
  auto listener = app.listen(longest, {.group = std::string(200, 'g')}, [&](const message& got) {
    if (seen.add(got) == 1)
      throw reject{std::string(5000, 'e')};
  });
  app.start();
  app.send(longest, payload, {.headers = headers});
  wait_until_dead(listener, 1);
  auto error = std::string{app.dead_letters(longest).list().at(0).header(error_header).value()};
  CHECK(error.size() <= 1024);
  CHECK(error.starts_with(std::string(1000, 'e')));
  app.dead_letters(longest).replay();
  auto replayed = seen.wait_for_count(2).back();
  CHECK((replayed.payload() == payload));
  CHECK((replayed.headers() == headers));
}

TEST_CASE_METHOD(sandbox, "rule 5: a dead letter can be read, and stays") {
  recorder alerts;
  app app{with()};
  app.listen(orders, reject_all);
  auto reader = app.listen(orders + ".dlq", into(alerts));
  app.start();
  app.send(orders, "x");
  wait_until_handled(reader, 1);
  CHECK(alerts.items() == texts{"x"});
  check_dead(app, 1);
  CHECK(app.dead_letters(orders).purge() == 1);
  app.send(orders, "y");
  CHECK(alerts.wait_for_count(2) == texts{"x", "y"});
}

TEST_CASE_METHOD(sandbox, "dead letters are listed, replayed and purged by group and by id") {
  const int count = many(1500);
  app app{with()};
  auto first = app.listen(orders, {.group = "first"}, reject_all);
  auto second = app.listen(orders, {.group = "second"}, reject_all);
  app.start();
  auto id = app.send(orders, "picked");
  app.send_batch(orders, numbered("m", count));
  wait_until_dead(first, count + 1);
  wait_until_dead(second, count + 1);
  app.stop();

  auto dead = app.dead_letters(orders);
  CHECK(payloads_of(dead.list({.id = id})) == texts{"picked", "picked"});
  CHECK(dead.list({.group = "nobody"}).empty());
  CHECK(dead.replay({.group = "first", .id = id}) == 1);
  CHECK_THAT(payloads_of(dead.list({.group = "first"})), in_turn(numbered("m", count)));

  const auto all = static_cast<std::size_t>(count);
  std::size_t reported = 0;
  CHECK(dead.purge({.group = "first"}, [&](std::size_t so_far) { reported = so_far; }) == all);
  CHECK(reported == all);
  check_dead(app, count + 1);
  CHECK(dead.replay() == all + 1);
  CHECK(dead.list().empty());
  check_figures(app, {.name = "first", .ready = 1});
  check_figures(app, {.name = "second", .ready = count + 1});
}

TEST_CASE_METHOD(sandbox, "a dead letter whose group is forgotten stays") {
  app app{with()};
  auto listener = app.listen(orders, {.group = "retired"}, reject_all);
  app.start();
  app.send(orders, "x");
  wait_until_dead(listener, 1);
  app.stop();
  app.forget(orders, "retired");
  CHECK_THROWS_WITH(app.dead_letters(orders).replay(), Contains("retired"));
  CHECK(app.dead_letters(orders).list().size() == 1);
}

TEST_CASE_METHOD(sandbox, "a batch handler gets a backlog in batches, in order") {
  recorder seen;
  recorder<std::size_t> sizes;
  app app{with()};
  app.send_batch(orders, numbered("m", 95));
  app.listen_batch(orders, {.batch_size = 10}, [&](batch<std::string>& values) {
    sizes.add(values.size());
    for (const auto& value : values)
      seen.add(value);
  });
  app.start();
  CHECK_THAT(seen.wait_for_count(95), in_turn(numbered("m", 95)));
  CHECK(std::ranges::max(sizes.items()) <= 10);
  CHECK(std::ranges::max(sizes.items()) >= (can().pushes ? 2 : 10));
}

TEST_CASE_METHOD(sandbox, "one bad member of a batch does not fail its neighbours") {
  recorder finished;
  const bool throws = GENERATE(false, true);
  app app{with()};
  app.send_batch(orders, {R"({"weight":1})", "garbage", R"({"weight":13})", R"({"weight":2})"});
  auto listener = app.listen_batch(orders, [&](batch<parcel>& parcels) {
    if (throws && std::ranges::count(parcels, 13, &parcel::weight) > 0)
      throw std::runtime_error{"unlucky"};
    for (std::size_t index = 0; index < parcels.size(); ++index) {
      if (parcels[index].weight == 13)
        parcels.fail(index, "unlucky");
      else
        finished.add(numbered_attempt(parcels.message(index).payload(), parcels.attempt(index)));
    }
  });
  app.start();
  wait_until_dead(listener, 2);
  wait_until_handled(listener, 2);
  CHECK_THAT(finished.items(), in_turn({R"({"weight":1}#1)", R"({"weight":2}#1)"}));
  CHECK(listener.stats().retried == 2);
  auto dead = app.dead_letters(orders).list();
  CHECK_THAT(payloads_of(dead), in_turn({"garbage", R"({"weight":13})"}));
  CHECK(error_of(dead, R"({"weight":13})") == "unlucky");
}

TEST_CASE_METHOD(sandbox, "the members of a batch that threw run alone, however slow they are") {
  if (!can().exact_status)
    return;
  recorder<std::size_t> sizes;
  gate given_back;
  app app{with()};
  app.send_batch(orders, {"slow", "good", "bad"});
  auto listener = app.listen_batch(orders, [&](batch<std::string>& values) {
    sizes.add(values.size());
    if (std::ranges::count(values, "bad") > 0)
      throw reject{"no"};
    given_back.wait();
  });
  app.start();
  sizes.wait_for_count(2);
  eventually("the others to go back", [&] { return group_of(app).ready == 2; });
  given_back.open();
  wait_until_dead(listener, 1);
  CHECK(sizes.items() == std::vector<std::size_t>{3, 1, 1, 1});
}

TEST_CASE_METHOD(sandbox, "with ordered, a failed member of a batch is not overtaken") {
  if (!can().ordered)
    return;
  recorder finished;
  app app{with()};
  app.send_batch(orders, interleaved({"a", "b"}, 5));
  app.listen_batch(orders, {.ordered = true}, [&](batch<std::string>& values) {
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (values[index] == "a1" && values.attempt(index) == 1)
        values.fail(index, std::runtime_error{"once"});
      else
        finished.add(values[index]);
    }
  });
  app.start();
  CHECK(starting_with("a", finished.wait_for_count(10)) == numbered("a", 5));
}

TEST_CASE_METHOD(sandbox, "one thread holds thousands of deferred messages") {
  recorder<std::shared_ptr<deferred>> held;
  app app{with()};
  auto listener = app.listen(orders, [&](std::string_view, delivery& current) {
    held.add(std::make_shared<deferred>(current.defer()));
  });
  app.start();
  app.send_batch(orders, numbered("m", many(3000)));
  auto tokens = held.wait_for_count(many(3000));
  check_figures(app, {.in_flight = many(3000)});
  texts payloads;
  for (const auto& token : tokens) {
    payloads.emplace_back(token->message().payload());
    token->done();
  }
  CHECK_THAT(payloads, in_turn(numbered("m", many(3000))));
  CHECK_THROWS_AS(tokens[0]->done(), usage_error);
  wait_until_handled(listener, many(3000));
  wait_until_drained(app);
  CHECK(held.items().size() == tokens.size());
}

TEST_CASE_METHOD(sandbox, "a deferred message holds its key, and max-in-flight bounds them") {
  if (!can().sequence)
    return;
  recorder<std::shared_ptr<deferred>> held;
  app app{with({{"messaging.max-in-flight", "5"}})};
  auto listener = app.listen(orders, [&](std::string_view payload, delivery& current) {
    if (payload != "free")
      held.add(std::make_shared<deferred>(current.defer()));
  });
  app.start();
  app.send_batch(orders, interleaved({"k"}, 2));
  app.send(orders, "free");
  wait_until_handled(listener, 1);
  REQUIRE(held.wait_for_count(1).size() == 1);
  held.items()[0]->done();
  held.wait_for_count(2)[1]->done();

  app.send_batch(orders, numbered("m", 20));
  for (std::size_t next = 2; next < 22; ++next) {
    auto tokens = held.wait_for_count(std::min<std::size_t>(next + 5, 22));
    CHECK(tokens.size() - next <= 5);
    tokens[next]->done();
  }
}

TEST_CASE_METHOD(sandbox, "a deferred message that is dropped or failed is retried") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, recording(seen, [](std::string_view, delivery& current) {
                               auto token = current.defer();
                               if (current.attempt() > 1)
                                 token.fail("no answer");
                             }));
  app.start();
  app.send(orders, "x");
  wait_until_dead(listener, 1);
  CHECK(seen.items() == texts{"x#1", "x#2", "x#3"});
  CHECK(app.dead_letters(orders).list().at(0).header(error_header) == "no answer");
}

TEST_CASE_METHOD(sandbox, "a deferred message that outlives its app goes back to the group") {
  if (!can().free_release)
    return;
  deferred token;
  gate taken;
  {
    app first{with({{"shutdown.timeout", "100ms"}})};
    first.listen(orders, [&](std::string_view, delivery& current) {
      token = current.defer();
      taken.open();
    });
    first.start();
    first.send(orders, "x");
    taken.wait();
  }
  CHECK(token.stop_token().stop_requested());
  CHECK(token.message().payload() == "x");
  token.done();

  recorder seen;
  app second{with()};
  second.listen(orders, recording(seen, fail_if_bad));
  second.start();
  CHECK(seen.wait_for_count(1) == texts{"x#1"});
}

TEST_CASE_METHOD(sandbox, "rule 6: the stop token fires at the timeout, which costs an attempt") {
  recorder seen;
  app app{with()};
  auto listener = app.listen(orders, {.retry = {.max_attempts = 2}, .timeout = 30ms},
                             recording(seen, [](std::string_view, delivery& current) {
                               wait_for_stop(current.stop_token());
                             }));
  app.start();
  app.send(orders, "x");
  wait_until_dead(listener, 1);
  CHECK(seen.items() == texts{"x#1", "x#2"});
  CHECK_THAT(std::string{app.dead_letters(orders).list().at(0).header(error_header).value()},
             Contains("time"));
}

} // namespace
} // namespace mailroom::test
