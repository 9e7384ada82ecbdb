#include <catch2/catch.hpp>

#include <mailroom/testing.hpp>
#include <mailroom/trace.hpp>

namespace mailroom::test {
namespace {

using namespace std::chrono_literals;

const std::string first_trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const std::string second_trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00";

struct traced : testing::harness {
  traced() : harness{{{"mailroom.log.level", "off"}}} {}

  std::vector<std::string> parents(std::string_view destination) {
    std::vector<std::string> found;
    for (const auto& next : sent<message>(destination))
      found.emplace_back(next.header(traceparent_header).value_or("none"));
    return found;
  }
};

TEST_CASE_METHOD(traced, "a trace flows through the outbox and a retry to the handler's sends") {
  app().listen("orders", [&](std::string_view, delivery& current) {
    if (current.attempt() == 1)
      throw std::runtime_error{"not yet"};
    app().send("shipped", current_trace().state);
  });
  {
    const trace_scope scope{{first_trace, "shop=1"}};
    app().transaction([](transaction& tx) { tx.send("orders", "traced"); });
  }
  advance(1min);
  deliver("orders", "plain");
  advance(1min);
  CHECK(parents("shipped") == std::vector<std::string>{first_trace, "none"});
  CHECK(sent("shipped") == std::vector<std::string>{"shop=1", ""});
  CHECK(sent<message>("shipped").front().header(tracestate_header) == "shop=1");
}

TEST_CASE_METHOD(traced, "a send's own header wins, and then the innermost scope") {
  app().listen("orders", [&](std::string_view) {
    app().send("out", "", {.headers = {{"traceparent", "mine"}}});
    {
      const trace_scope span{{second_trace}};
      app().send("out", "");
    }
    app().send("out", "");
  });
  deliver("orders", "", {.headers = {{"traceparent", first_trace}}});
  CHECK(parents("out") == std::vector<std::string>{"mine", second_trace, first_trace});
}

TEST_CASE_METHOD(traced, "a batch has a trace only if all its messages share it") {
  const auto other = GENERATE(first_trace, second_trace);
  app().send_batch("orders", {outgoing<int>{1, {.headers = {{"traceparent", first_trace}}}},
                              outgoing<int>{2, {.headers = {{"traceparent", other}}}}});
  app().listen_batch("orders", [&](batch<int>& taken) { app().send("out", taken.size()); });
  run_until_idle();
  REQUIRE(sent<int>("out") == std::vector{2});
  CHECK(parents("out").front() == (other == first_trace ? first_trace : "none"));
}

TEST_CASE("only a valid traceparent is passed on") {
  const auto rest = first_trace.substr(2);
  const auto is_kept = [](const std::string& parent) {
    const trace_scope scope{{parent, "a=b"}};
    return current_trace().parent == parent && current_trace().state == "a=b";
  };
  CHECK(is_kept("01" + rest + "-later"));
  for (const auto& bad : {"ff" + rest, first_trace + "-later", "01" + rest + "later",
                          "01" + rest + "-\r\nX: y", first_trace.substr(0, 54), "0A" + rest,
                          "00-" + std::string(32, '0') + "-00f067aa0ba902b7-01",
                          first_trace.substr(0, 36) + std::string(16, '0') + "-01"})
    CHECK_FALSE(is_kept(bad));
  const trace_scope scope{{first_trace, "a=b\r\nX: y"}};
  CHECK(current_trace().state.empty());
}

} // namespace
} // namespace mailroom::test
