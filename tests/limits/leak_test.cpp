#include "support/recorder.hpp"
#include "support/scratch.hpp"

#include <mailroom/mailroom.hpp>

#include <malloc.h>

namespace mailroom::test {
namespace {

/// Over a thousand calls, once as many have warmed the allocator's caches.
template <class Call>
std::int64_t bytes_kept_by_each(Call call) {
  constexpr int calls = 1000;
  std::int64_t before = 0;
  for (int count = 0; count < 2 * calls; ++count) {
    if (count == calls)
      before = static_cast<std::int64_t>(::mallinfo2().uordblks);
    call("name" + std::to_string(count));
  }
  return (static_cast<std::int64_t>(::mallinfo2().uordblks) - before) / calls;
}

void check_channel_is_heard_again(const std::string& url) {
  const settings shared{{"mailroom.messaging.url", url}, {"mailroom.kv.url", url}};
  recorder<> heard;
  app hearer{shared};
  app teller{shared};
  const auto subscribe = [&] {
    return hearer.events().subscribe("news", [&](const std::string& text) { heard.add(text); });
  };
  for (const auto* text : {"first", "second"}) {
    const auto staying = subscribe();
    subscribe().stop();
    teller.events().publish("news", text);
    heard.wait_for(text);
    staying.stop();
  }
  CHECK(heard.items().size() == 2);
}

} // namespace

TEST_CASE("listeners and subscriptions that have stopped leave nothing behind") {
  // A timer keeps a little of each listener until its time to stop would have run out.
  app owner{settings{{"mailroom.messaging.url", "memory:"},
                     {"mailroom.kv.url", "memory:"},
                     {"mailroom.shutdown.timeout", "100ms"}}};
  owner.start();
  CHECK(bytes_kept_by_each([&](const std::string& group) {
          owner.listen("q", {.group = group}, [](const message&) {}).stop();
          owner.forget("q", group);
        }) < 500);
  CHECK(bytes_kept_by_each([&](const std::string& channel) {
          owner.events().subscribe(channel, [](const std::string&) {}).stop();
        }) < 200);
}

TEST_CASE("a channel is heard for as long as it has a subscription, and again after") {
  const scratch folder;
  check_channel_is_heard_again("memory:channels");
  check_channel_is_heard_again("sqlite:" + folder / "channels.db");
}

TEST_CASE("a group that is forgotten just after its listener stopped stays forgotten", "[server]") {
  app owner{settings{{"mailroom.messaging.url", std::getenv("MAILROOM_MESSAGING_URL")}}};
  owner.listen("visited", {.group = "resident"}, [](const message&) {});
  owner.start();
  for (int count = 0; count < 200; ++count) {
    const auto group = "visitor" + std::to_string(count);
    // Keeps the receiver at work, so that it declares the new group as the listener stops.
    auto sent = owner.send_async("visited", "");
    const auto visitor = owner.listen("visited", {.group = group}, [](const message&) {});
    visitor.pause();
    visitor.stop();
    owner.forget("visited", group);
    sent.get();
  }
  owner.stop();
  const auto all = owner.status();
  const auto visited = std::ranges::find(all, "visited", &destination_status::name);
  REQUIRE(visited != all.end());
  CHECK(visited->groups.size() == 1);
}

TEST_CASE("a server's channel is heard again too", "[server]") {
  const char* const url = std::getenv("MAILROOM_MESSAGING_URL");
  REQUIRE(url != nullptr);
  check_channel_is_heard_again(url);
}

} // namespace mailroom::test
