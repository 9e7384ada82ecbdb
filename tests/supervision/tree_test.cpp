#include "stage.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <set>

using namespace mailroom;
using namespace mailroom::test;
using Catch::Contains;

namespace {

child_spec stopping_within(duration limit, child_spec child) {
  child.stop_within = limit;
  return child;
}

std::set<std::filesystem::path> threads() {
  return {std::filesystem::directory_iterator{"/proc/self/task"}, {}};
}

} // namespace

TEST_CASE("an added subtree has been spawned when add returns, and a removed one is gone") {
  const stage on;
  supervision_tree tree{{.children = {supervisor("listeners", {})}}};
  const auto early = tree.find("listeners/orders.placed/shipping/worker");
  CHECK_FALSE(early.current());

  const auto listener = supervisor("orders.placed/shipping",
                                   {.children = {on.child("listener"), on.child("worker")}});
  for (int round = 0; round < 2; ++round) {
    tree.add("listeners", listener);
    CHECK(on.take() == events{"+listener", "+worker"});
    CHECK(early.current());
    CHECK(status(tree, early.path())->restarts == 0);

    REQUIRE(is_ready(tree.remove("listeners", "orders.placed/shipping")));
    CHECK(on.take() == events{"-worker", "-listener"});
    CHECK_FALSE(early.current());
    CHECK(tree.health().components.size() == 1);
  }
  CHECK(is_ready(tree.remove("listeners", "orders.placed/shipping"), 0ms));
}

TEST_CASE("a wrong child is refused by name, and changes nothing") {
  const stage on;
  supervision_tree tree{
      {.children = {on.child("a"), supervisor("s", {.children = {on.child("b")}})}}};
  on.take();
  CHECK_THROWS_AS(tree.add("", on.child("a")), usage_error);
  CHECK_THROWS_WITH(tree.add("", on.child("s/b")), Contains("'s/b' is in use"));
  CHECK_THROWS_WITH(tree.add("typo", on.child("c")), Contains("no supervisor at 'typo'"));
  CHECK_THROWS_WITH(tree.add("a", on.child("c")), Contains("no supervisor at 'a'"));
  CHECK_THROWS_WITH(tree.add("", on.child("")), Contains("no id"));
  CHECK_THROWS_WITH(tree.add("", {.id = "c"}), Contains("no start function"));
  const supervisor_spec twins{.children = {on.child("x"), on.child("x")}};
  CHECK_THROWS_WITH(tree.add("", supervisor("t", twins)), Contains("'t/x' is in use"));
  CHECK_THROWS_AS(supervision_tree{twins}, usage_error);
  CHECK(is_ready(tree.remove("", "s/b"), 0ms));

  tree.add("", on.child("t"));
  tree.stop();
  CHECK(on.take() == events{"+t", "-t", "-b", "-a"});
  CHECK_THROWS_WITH(tree.add("", on.child("c")), Contains("stopped"));
}

TEST_CASE("additions and removals last through the supervisor's restart") {
  const stage on;
  supervision_tree tree{
      {.children = {supervisor("s", {.children = {on.child("a"), on.child("b")}})}}};
  tree.add("s", on.child("c"));
  REQUIRE(is_ready(tree.remove("s", "a")));
  on.take();
  kill(tree, "s");
  on.expect({"-c", "-b", "+b", "+c"});
}

TEST_CASE("children can be added and removed while their supervisor waits to restart") {
  const stage on;
  supervision_tree tree{
      {.backoff = {.first = 200ms}, .children = {supervisor("s", {.children = {on.child("a")}})}}};
  on.take();
  kill(tree, "s");
  on.expect({"-a"});
  REQUIRE(is_ready(tree.remove("s", "a")));
  tree.add("s", on.child("b"));
  // It returns early if the supervisor was still stopping.
  on.expect({"+b"});
  CHECK_FALSE(status(tree, "s/a"));
}

TEST_CASE("a child can remove its own subtree and add another") {
  const stage on;
  supervision_tree tree{
      {.children = {supervisor("own", {.children = {stopping_within(unlimited, on.child("a"))}})}}};
  on.take();
  tell(tree, "own/a", [&](auto*) {
    on.note(is_ready(tree.remove("", "own"), 0ms) ? "ended" : "pending");
    tree.add("", on.child("b"));
    on.note("added");
  });
  on.expect({"pending", "+b", "added", "-a"});
}

TEST_CASE("a child that its supervisor is waiting for can add a sibling") {
  const stage on;
  supervision_tree tree{
      {.children = {supervisor(
           "s", {.children = {stopping_within(unlimited, on.child("a")), on.child("b")}})}}};
  on.take();
  const gate stopping;
  tell(tree, "s/a", [&](auto*) {
    stopping.wait();
    tree.add("s", on.child("c"));
  });
  kill(tree, "s");
  on.expect({"-b"});
  stopping.open();
  on.expect({"-a", "+a", "+b", "+c"});
}

TEST_CASE("a child that ignores the request to stop is killed") {
  const auto start = [](const child_context& context) {
    return context.spawn([](caf::event_based_actor* self) {
      detail::on_stop_request(self, [](const caf::exit_msg&) {});
      return run_errands(self);
    });
  };
  supervision_tree tree{{.children = {{.id = "deaf", .start = start, .stop_within = 10ms}}}};
  CHECK(tree.stop());
}

TEST_CASE("a stuck child is left behind, and the rest still stop") {
  const stage on;
  std::optional<gate> release;
  {
    supervision_tree tree{{.children = {on.child("a"), supervisor("s", {})}}};
    tree.add("s", stopping_within(10ms, on.child("stuck")));
    on.take();
    release = block(tree, "s/stuck");
    CHECK_FALSE(tree.stop());
    CHECK(on.take() == events{"-a"});
  }
  release->open();
  on.expect({"-stuck"});
}

TEST_CASE("a stuck child is replaced, and its late end does not disturb its successor") {
  const stage on;
  supervision_tree tree{
      {.children = {supervisor("s", {.children = {stopping_within(10ms, on.child("a"))}})}}};
  on.take();
  const gate ended;
  tree.find("s/a").current()->attach_functor([ended](const caf::error&) { ended.open(); });
  const auto release = block(tree, "s/a");
  kill(tree, "s");
  on.expect({"+a"});
  const auto successor = tree.find("s/a").current().id();
  release.open();
  REQUIRE(ended.opens());
  CHECK(tree.find("s/a").current().id() == successor);
  CHECK(eventually([&] { return tree.stop(); }));
  CHECK(on.take() == events{"-a", "-a"});
}

TEST_CASE("stop returns though stuck children hold every scheduler thread") {
  const auto start = [](const child_context& context) { return context.spawn(run_errands); };
  supervision_tree tree{{.children = {{.id = "a", .start = start, .stop_within = 0ms},
                                      {.id = "b", .start = start, .stop_within = 0ms}}}};
  const std::array releases{block(tree, "a"), block(tree, "b")};
  CHECK_FALSE(tree.stop());
  for (const auto& release : releases)
    release.open();
  CHECK(eventually([&] { return tree.stop(); }));
}

TEST_CASE("delayed messages and child_refs do not keep the actor system alive") {
  const stage on;
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watched = token;
  child_ref survivor;
  {
    const supervision_tree tree{{.children = {on.child("a")}}};
    survivor = tree.find("a");
    tell(tree, "a", [token = std::move(token)](auto* self) {
      detail::post_to_self_after(self, 1h, errand{[token](auto*) {}});
    });
  }
  CHECK(watched.expired());
  CHECK_FALSE(survivor.current());
}

TEST_CASE("a tree leaves no thread behind, whichever thread destroys it") {
  const stage on;
  const auto before = threads();
  std::optional<supervision_tree> tree{supervisor_spec{.children = {on.child("a")}}};
  if (GENERATE(false, true)) {
    std::thread{[&] { tree.reset(); }}.join();
  } else {
    tree->system().spawn([](int) {}, 0);
    tree.reset();
  }
  CHECK(eventually([&] {
    const auto after = threads();
    return std::includes(before.begin(), before.end(), after.begin(), after.end());
  }));
}

TEST_CASE("a handle to a dead detached actor does not hang the tree's end") {
  const stage on;
  caf::actor kept;
  {
    const supervision_tree tree{{.children = {on.child("a")}}};
    kept = tree.find("a").current();
  }
  detail::post(kept, errand{});
  CHECK(on.take() == events{"+a", "-a"});
}

TEST_CASE("trees in one process are independent") {
  const stage on;
  const supervision_tree lasting{{.children = {on.child("a")}}};
  { const supervision_tree brief{{.children = {on.child("a")}}}; }
  on.take();
  crash(lasting, "a");
  on.expect({"+a"});
}

TEST_CASE("after any run of kills, additions and removals, the tree heals and leaves no one") {
  const auto chosen =
      GENERATE(strategy::one_for_one, strategy::rest_for_one, strategy::all_for_one);
  const stage on;
  const auto over = [&](std::vector<child_spec> children) {
    return supervisor_spec{.strategy = chosen,
                           .budget = {.restarts = unlimited},
                           .backoff = at_once,
                           .children = std::move(children)};
  };
  supervision_tree tree{
      over({on.child("a"), supervisor("s", over({on.child("b"), supervisor("t", over({}))}))})};
  const std::array<std::string, 5> victims{"a", "s", "s/b", "s/t", "s/t/extra"};
  std::minstd_rand random{GENERATE(1U, 2U)};
  log::set_level("error");
  for (int round = 0; round < 100; ++round) {
    tree.add("s/t", on.child("extra"));
    for (auto kills = random() % 4; kills > 0; --kills)
      kill(tree, victims.at(random() % victims.size()));
    REQUIRE(is_ready(tree.remove("s/t", "extra")));
  }
  CHECK(eventually([&] { return tree.health().up(); }));
  CHECK(tree.stop());
  log::set_level("info");
  CHECK(eventually([&] { return tree.system().registry().running() == 0; }));
}

TEST_CASE("a detached actor's thread has run its destructors when the tree is gone") {
  static std::atomic<bool> cleaned_up;
  // As OpenSSL does. These run after the destructors of thread_local objects.
  static pthread_key_t per_thread;
  pthread_key_create(&per_thread, [](void*) {
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    cleaned_up = true;
  });
  const auto start = [](const child_context& context) {
    return context.spawn<caf::detached>([](caf::event_based_actor*) -> caf::behavior {
      pthread_setspecific(per_thread, &cleaned_up);
      return {[](int) {}};
    });
  };
  { const supervision_tree tree{{.children = {{.id = "a", .start = start}}}}; }
  CHECK(cleaned_up);
  pthread_key_delete(per_thread);
}
