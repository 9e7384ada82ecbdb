// Users' typed actors as listeners and senders.

#include <mailroom/caf.hpp>

#include "conformance/sandbox.hpp"

namespace mailroom::test {

struct errand {
  std::string what;
};
BOOST_DESCRIBE_STRUCT(errand, (), (what))

} // namespace mailroom::test

MAILROOM_ACTOR_MESSAGE(mailroom::test::errand)

namespace mailroom::test {
namespace {

using clerk = caf::typed_actor<caf::replies_to<errand>::with<std::string>>;

struct clerk_state {
  std::vector<caf::typed_response_promise<std::string>> held;
};

/// Does as each errand says. `post:DESTINATION` responds with the id of what it sent there.
clerk::behavior_type make_clerk(clerk::stateful_pointer<clerk_state> self, app* owner,
                                recorder<>* seen) {
  return {[=](const errand& asked) -> caf::result<std::string> {
    const auto count = seen->add(asked.what);
    if (asked.what == "reject")
      return rejected("not mine");
    if (asked.what == "fail")
      return failed("out of stock");
    if (asked.what == "throw")
      throw std::runtime_error{"broken"};
    if (asked.what == "later" && count < 5)
      return postponed(1ms);
    if (asked.what.starts_with("hold")) {
      auto promise = self->state.held.emplace_back(self->make_response_promise<std::string>());
      if (asked.what == "hold and quit")
        self->quit();
      return promise;
    }
    if (asked.what.starts_with("post:")) {
      auto promise = self->make_response_promise<std::string>();
      send(self, *owner, asked.what.substr(5), "posted", {.key = "k"})
          .then([promise](const std::string& id) mutable { promise.deliver(id); },
                [promise](caf::error& cause) mutable { promise.deliver(cause); });
      return promise;
    }
    for (auto& promise : std::exchange(self->state.held, {}))
      promise.deliver(std::string{"released"});
    return "did " + asked.what;
  }};
}

struct office : sandbox {
  listener open(const listen_options& options = {}) {
    auto opened = listen(running, orders, options, "clerk", make_clerk, &running, &seen);
    running.start();
    return opened;
  }

  std::string ask(const std::string& what) {
    try {
      return running.request<std::string>(orders, errand{what});
    } catch (const request_failed& cause) {
      return cause.what();
    }
  }

  recorder<> seen;
  app running{with()};
};

TEST_CASE_METHOD(office, "an actor's response acknowledges the message, and is the reply") {
  const auto listener = open({.concurrency = 2});
  auto held = running.request_async<std::string>(orders, errand{"hold"});
  seen.wait_for("hold");
  CHECK(group_of(running).in_flight == 1);
  CHECK(ask("this") == "did this");
  CHECK(held.get() == "released");
  wait_until_handled(listener, 2);
}

TEST_CASE_METHOD(office, "an actor's errors reject, retry and postpone") {
  open();
  SECTION("rejected") {
    CHECK_THAT(ask("reject"), Catch::EndsWith("not mine"));
    CHECK(seen.items().size() == 1);
  }
  SECTION("failed") {
    CHECK_THAT(ask("fail"), Catch::EndsWith("out of stock"));
    CHECK(seen.items().size() == 3);
  }
  SECTION("postponed") {
    CHECK(ask("later") == "did later");
  }
}

TEST_CASE_METHOD(office, "an actor that dies is restarted, and only its own message pays") {
  const auto [fatal, cause] = GENERATE(
      table<std::string, std::string>({{"throw", "broken"}, {"hold and quit", "no response"}}));
  const auto listener = open({.concurrency = 4, .retry = {.max_attempts = 1}});
  std::vector<errand> errands(20, errand{"fine"});
  errands[2] = {fatal};
  running.send_batch(orders, errands);
  wait_until_handled(listener, 19);
  wait_until_dead(listener, 1);
  const auto dead = running.dead_letters(orders).list();
  REQUIRE(dead.size() == 1);
  CHECK_THAT(std::string{dead[0].header(error_header).value()}, Contains(cause));
}

TEST_CASE_METHOD(office, "an actor that does not respond meets the listener's timeout") {
  open({.retry = {.max_attempts = 1}, .timeout = 30ms});
  CHECK_THAT(ask("hold"), Contains("timed out") && Contains("actors/clerk"));
  CHECK(ask("next") == "did next");
}

TEST_CASE_METHOD(office, "an actor sends without blocking, and hears the id or the failure") {
  recorder<message> posted;
  running.listen(orders + "-out", [&](const message& got) { posted.add(got); });
  open();
  const auto id = ask("post:" + orders + "-out");
  CHECK(posted.wait_for_count(1)[0].id() == id);
  CHECK(posted.items()[0].key() == "k");
  CHECK_THAT(ask("post:two words"), Contains("is not a destination name"));
}

TEST_CASE_METHOD(office, "an actor that responds with nothing listens from the user's own tree") {
  using sink = caf::typed_actor<caf::reacts_to<std::string>>;
  const auto make = [](sink::pointer, recorder<>* into) -> sink::behavior_type {
    return {[into](const std::string& text) { into->add(text); }};
  };
  const auto place = supervise(running, {.id = "sink", .start = [&](const child_context& context) {
                                           return context.spawn<caf::detached>(make, &seen);
                                         }});
  const auto listener = listen<sink>(running, orders, {}, place);
  running.start();
  running.send_batch(orders, numbered("m", 200));
  wait_until_handled(listener, 200);
  CHECK(seen.items() == numbered("m", 200));
  running.stop();
}

} // namespace
} // namespace mailroom::test
