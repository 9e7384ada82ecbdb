// The whole program runs under caps on its memory and CPU time.

#include "support/recorder.hpp"
#include "support/scratch.hpp"

#include <mailroom/mailroom.hpp>

#include <sys/mman.h>

namespace mailroom::test {
namespace {

using Catch::Contains;

constexpr std::size_t payload_limit = 16 << 20;

/// Several times the memory that this process may have, so any copy of it fails.
std::string_view vast_text() {
  constexpr std::size_t size = std::size_t{4} << 30;
  static const auto* const zeros = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
  REQUIRE(zeros != MAP_FAILED);
  return {static_cast<const char*>(zeros), size};
}

/// An error is one short line however long the input was.
template <class Call>
std::string refusal_of(Call call) {
  try {
    call();
  } catch (const usage_error& failure) {
    const std::string text = failure.what();
    CHECK(text.size() < 400);
    return text.substr(0, 400);
  }
  return "no refusal";
}

struct nest {
  std::vector<nest> in;
};
BOOST_DESCRIBE_STRUCT(nest, (), (in))

std::string nested_json(std::size_t nests) {
  std::string text;
  for (std::size_t count = 0; count < nests; ++count)
    text += R"({"in":[)";
  for (std::size_t count = 0; count < nests; ++count)
    text += "]}";
  return text;
}

struct capped_app {
  scratch folder;
  recorder<std::size_t> seen;
  mailroom::app app{settings{{"mailroom.messaging.url", "memory:limits"},
                             {"mailroom.kv.url", "memory:"},
                             {"mailroom.db.url", "sqlite:" + folder / "limits.db"},
                             {"mailroom.log.level", "off"}}};

  std::string error_of_dead_letter() {
    recorder<> errors;
    const auto reader = app.listen("q.dlq", [&](const message& dead) {
      errors.add(std::string{dead.header(error_header).value_or("")});
    });
    auto text = errors.wait_for_count(1).front();
    reader.stop();
    return text;
  }
};

} // namespace

TEST_CASE_METHOD(capped_app, "every way to send refuses a vast payload without copying it") {
  const auto vast = vast_text();
  const auto named = Contains("mailroom.limits.payload");
  CHECK_THAT(refusal_of([&] { app.send("q", vast); }), named);
  CHECK_THAT(refusal_of([&] { app.send_async("q", vast).get(); }), named);
  CHECK_THAT(refusal_of([&] { app.send_batch("q", {vast}); }), named);
  CHECK_THAT(refusal_of([&] { app.request<void>("q", vast); }), named);
  CHECK_THAT(refusal_of([&] { app.transaction([&](transaction& tx) { tx.send("q", vast); }); }),
             named);
  CHECK_THAT(refusal_of([&] { app.send("q", vast.substr(0, payload_limit + 1)); }), named);

  app.listen("q", [&](std::string_view payload) { seen.add(payload.size()); });
  app.start();
  app.send("q", vast.substr(0, payload_limit));
  CHECK(seen.wait_for_count(1) == std::vector{payload_limit});
}

TEST_CASE_METHOD(capped_app, "keys, headers, ids and names are refused past their limits") {
  const std::string huge(32 << 20, 'x');
  const auto headers = Contains("mailroom.limits.headers");
  const auto name = Contains("mailroom.limits.name");
  CHECK_THAT(refusal_of([&] { app.send("q", "", {.key = huge}); }), headers);
  CHECK_THAT(refusal_of([&] { app.send("q", "", {.headers = {{huge, ""}}}); }), headers);
  CHECK_THAT(refusal_of([&] { app.send("q", "", {.id = huge}); }), name);
  CHECK_THAT(refusal_of([&] { app.send(huge, ""); }), name);
  CHECK_THAT(refusal_of([&] { app.declare("q", {.group = huge}); }), name);
  CHECK_THAT(refusal_of([&] { app.listen(huge, [](const message&) {}); }), name);
  CHECK_THAT(refusal_of([&] { app.listen("q", {.concurrency = 1 << 30}, [](const message&) {}); }),
             Contains("concurrency"));

  const std::string longest(200, 'n');
  app.listen(longest, {.group = longest}, [&](const message& got) { seen.add(got.key().size()); });
  app.start();
  app.send(longest, "",
           {.key = std::string((64 << 10) - 2, 'k'), .headers = {{"a", "b"}}, .id = longest});
  CHECK(seen.wait_for_count(1).front() == (64 << 10) - 2);
}

TEST_CASE_METHOD(capped_app, "shared state refuses names, keys and values past their limits") {
  const std::string huge(32 << 20, 'x');
  const auto payload = Contains("mailroom.limits.payload");
  const auto cache = app.cache<std::string>("texts");
  CHECK_THAT(refusal_of([&] { cache.put("key", huge); }), payload);
  CHECK_THAT(refusal_of([&] { cache.put(huge, ""); }), payload);
  CHECK_THAT(refusal_of([&] { app.mirror<std::string>("one").compare_and_set(0, huge); }), payload);
  // A limit counts a long key under its digest.
  CHECK_NOTHROW(app.rate_limiter("all", {.rate = "1/1m"}).check(huge));
  CHECK_THAT(refusal_of([&] { app.sessions().create(huge); }), payload);
  CHECK_THAT(refusal_of([&] { app.events().publish("news", huge); }), payload);
  CHECK_FALSE(app.sessions().find(vast_text()));
  CHECK_THAT(refusal_of([&] { app.cache<int>(huge); }), Contains("200"));
  CHECK_THAT(refusal_of([&] { app.lock(huge); }), Contains("200"));
  CHECK_THAT(refusal_of([&] { app.schedule(huge, {.cron = "@daily"}, [] {}); }), Contains("200"));
  CHECK_THAT(refusal_of([&] { cron{huge}.next({}); }), Contains("cron"));
  CHECK_THAT(refusal_of([&] { cron("@daily", huge).next({}); }), Contains("zone"));
  CHECK_THAT(refusal_of([&] { app.rate_limiter("all", {.rate = huge}); }), Contains("rate"));

  const std::string large(payload_limit - 64, 'x');
  cache.put("key", large);
  CHECK(cache.find("key").value_or("").size() == large.size());
}

TEST_CASE_METHOD(capped_app, "JSON that nests too deep is a dead letter, and is not sent") {
  app.listen("q", [&](const nest& got) { seen.add(got.in.size()); });
  app.start();
  app.send("q", nested_json(1'000'000));
  CHECK_THAT(error_of_dead_letter(), Contains("mailroom.limits.json-depth"));
  app.send("q", nested_json(64));
  CHECK(seen.wait_for_count(1).size() == 1);

  nest outer;
  auto* inner = &outer;
  for (int count = 0; count < 1000; ++count)
    inner = &inner->in.emplace_back();
  CHECK_THAT(refusal_of([&] { app.send("q", outer); }), Contains("mailroom.limits.json-depth"));
}

TEST_CASE_METHOD(capped_app, "a payload that would expand past the limit is a dead letter") {
  mailroom::app sender{settings{{"mailroom.messaging.url", "memory:limits"},
                                {"mailroom.messaging.compression", "zstd"},
                                {"mailroom.limits.payload", "256MiB"}}};
  sender.send("q", vast_text().substr(0, 256 << 20));
  sender.send("q", vast_text().substr(0, payload_limit));
  app.listen("q", [&](std::string_view payload) { seen.add(payload.size()); });
  app.start();
  CHECK(seen.wait_for_count(1) == std::vector{payload_limit});
  app.stop();
  const auto dead = app.dead_letters("q").list();
  REQUIRE(dead.size() == 1);
  CHECK_THAT(std::string{dead.front().header(error_header).value_or("")},
             Contains("mailroom.limits.payload"));
}

} // namespace mailroom::test
