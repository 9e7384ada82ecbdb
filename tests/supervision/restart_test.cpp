#include "stage.hpp"

#include <caf/typed_event_based_actor.hpp>

#include <unistd.h>

#include <cstdio>
#include <set>

using namespace mailroom;
using namespace mailroom::test;
using Catch::Contains;

namespace {

/// What the process writes to a stream while `action` runs.
template <class Action>
std::string output_of(std::FILE* stream, Action action) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::tmpfile(), std::fclose};
  std::fflush(stream);
  const int original = dup(fileno(stream));
  dup2(fileno(file.get()), fileno(stream));
  action();
  std::fflush(stream);
  dup2(original, fileno(stream));
  close(original);
  std::string text(4096, '\0');
  std::rewind(file.get());
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  return text;
}

child_spec throwing_at_first(child_spec child, int times) {
  child.start = [start = child.start,
                 left = std::make_shared<int>(times)](const child_context& context) {
    if ((*left)-- > 0)
      throw std::runtime_error{"no such file"};
    return start(context);
  };
  return child;
}

} // namespace

TEST_CASE("children start in order and stop in reverse, through nesting") {
  const stage on;
  supervision_tree tree{
      {.children = {
           on.child("a"),
           supervisor("outer", {.children = {supervisor("inner", {.children = {on.child("b")}}),
                                             on.child("c")}}),
           on.child("d")}}};
  CHECK(on.take() == events{"+a", "+b", "+c", "+d"});

  events paths;
  for (const auto& each : tree.health().components)
    paths.push_back(each.path);
  CHECK(paths == events{"a", "d", "outer", "outer/c", "outer/inner", "outer/inner/b"});
  CHECK(tree.health().up());

  CHECK(tree.stop());
  CHECK(on.take() == events{"-d", "-c", "-b", "-a"});
  CHECK_FALSE(tree.health().up());
  CHECK(tree.stop());
}

TEST_CASE("the strategy says which siblings follow a failed child") {
  const auto [chosen, expected] = GENERATE(table<strategy, events>({
      {strategy::one_for_one, {"+b"}},
      {strategy::rest_for_one, {"-d", "-c", "+b", "+c", "+d"}},
      {strategy::all_for_one, {"-d", "-c", "-a", "+a", "+b", "+c", "+d"}},
  }));
  const stage on;
  supervision_tree tree{{.strategy = chosen,
                         .budget = {.restarts = 1},
                         .children = {on.child("a"), on.child("b"), on.child("c"), on.child("d")}}};
  on.take();
  crash(tree, "b");
  on.expect(expected);
  CHECK(tree.health().up());
  CHECK(status(tree, "b")->restarts == 1);
  CHECK(status(tree, "b")->cause == "boom");
  tree.stop();
  CHECK(on.take() == events{"-d", "-c", "-b", "-a"});
}

TEST_CASE("the restart policy says whether a child comes back") {
  const auto [policy, fails, returns] = GENERATE(table<restart, bool, bool>({
      {restart::always, false, true},
      {restart::on_failure, true, true},
      {restart::on_failure, false, false},
      {restart::never, true, false},
  }));
  const stage on;
  const supervision_tree tree{{.children = {on.child("a", policy)}}};
  on.take();
  if (fails)
    crash(tree, "a");
  else
    tell(tree, "a", [](auto* self) { self->quit(); });
  if (returns)
    on.expect({"+a"});
  else
    CHECK(eventually([&] { return tree.health().components.empty(); }));
}

TEST_CASE("a sibling stopped for a restart comes back, unless it is never to restart") {
  const stage on;
  const supervision_tree tree{{.strategy = strategy::all_for_one,
                               .children = {on.child("a", restart::never),
                                            on.child("b", restart::on_failure), on.child("c")}}};
  on.take();
  crash(tree, "c");
  on.expect({"-b", "-a", "+b", "+c"});
  CHECK_FALSE(status(tree, "a"));
}

TEST_CASE("a backoff grows to its limit, and jitter only shortens it") {
  const backoff exact{.first = 10ms, .multiplier = 3, .most = 1s, .jitter = 0};
  CHECK(exact.after(1) == 10ms);
  CHECK(exact.after(3) == 90ms);
  CHECK(exact.after(6) == 1s);
  CHECK(exact.after(unlimited) == 1s);
  CHECK(at_once.after(unlimited) == 0ms);

  std::set<duration> waits;
  for (int draw = 0; draw < 1000; ++draw)
    waits.insert(backoff{.first = 1s, .jitter = 0.25}.after(1));
  CHECK(waits.size() > 100);
  CHECK(*waits.begin() >= 750ms);
  CHECK(*waits.rbegin() <= 1s);
}

TEST_CASE("a child waits out its backoff, which does not delay a stop") {
  const stage on;
  supervision_tree tree{{.backoff = an_hour, .children = {on.child("a")}}};
  on.take();
  crash(tree, "a");
  REQUIRE(reaches(tree, "a", condition::restarting));
  CHECK(status(tree, "a")->cause == "boom");
  CHECK_FALSE(tree.find("a").current());
  CHECK(tree.stop());
  CHECK(on.take().empty());
}

TEST_CASE("each restart is logged once, and the wait starts anew after a healthy spell") {
  const stage on;
  const auto log = output_of(stderr, [&] {
    const supervision_tree tree{{.backoff = {.first = 5ms, .most = 200ms, .jitter = 0},
                                 .children = {throwing_at_first(on.child("a"), 2)}}};
    on.take(1);
    tell(tree, "a", [](auto*) {
      std::this_thread::sleep_for(200ms); // The healthy spell.
      throw std::runtime_error{"boom"};
    });
    on.take(1);
  });
  CHECK_THAT(log, Catch::Matches(".*a restarts in 5 ms: no such file\n"
                                 ".*a restarts in 10 ms: no such file\n"
                                 ".*a restarts in 5 ms: boom\n"));
}

TEST_CASE("a spent budget stops the children, and the parent restarts their supervisor") {
  const stage on;
  const supervision_tree tree{
      {.children = {
           supervisor("inner", {.budget = {.restarts = 1},
                                .children = {on.child("a"), on.child("b"), on.child("c")}}),
           on.child("bystander")}}};
  on.take();
  for (int round = 1; round <= 2; ++round) {
    crash(tree, "inner/b");
    on.expect({"+b"});
    crash(tree, "inner/b");
    on.expect({"-c", "-a", "+a", "+b", "+c"});
    CHECK(status(tree, "inner")->restarts == round);
    CHECK_THAT(status(tree, "inner")->cause, Contains("inner/b") && Contains("boom"));
  }
}

TEST_CASE("restarts older than the budget's window do not count") {
  const stage on;
  const supervision_tree tree{{.budget = {.restarts = 1, .within = 2ms},
                               .backoff = {.first = 5ms},
                               .children = {throwing_at_first(on.child("a"), 3)}}};
  on.expect({"+a"});
}

TEST_CASE("a root that gives up or is killed stops its children and says why") {
  const bool killed = GENERATE(false, true);
  const stage on;
  supervision_tree tree{{.budget = {.restarts = 0}, .children = {on.child("a"), on.child("b")}},
                        [on](const std::string& cause) { on.note(cause); }};
  on.take();
  if (killed) {
    kill(tree, "root");
    on.expect({"-b", "-a", "killed"});
  } else {
    crash(tree, "b");
    on.expect({"-a", "b ended with the restart budget (0) spent: boom"});
  }
  CHECK(status(tree, "root")->state == condition::failed);
  CHECK(tree.stop());
}

TEST_CASE("a killed supervisor's children end before their successors start") {
  const stage on;
  const supervision_tree tree{
      {.backoff = at_once,
       .children = {supervisor("inner", {.children = {on.child("a"), on.child("b")}})}}};
  on.take();
  const auto release = block(tree, "inner/a");
  kill(tree, "inner");
  on.expect({"-b"});
  CHECK(status(tree, "inner")->state == condition::restarting);
  release.open();
  on.expect({"-a", "+a", "+b"});
  CHECK(status(tree, "inner")->cause == "killed");
}

TEST_CASE("a killed supervisor that is not replaced leaves no orphans") {
  const stage on;
  auto inner =
      supervisor("inner", {.children = {supervisor("deep", {.children = {on.child("a")}})}});
  inner.restart = restart::never;
  const supervision_tree tree{{.children = {inner}}};
  on.take();
  kill(tree, "inner");
  on.expect({"-a"});
  CHECK(eventually([&] { return tree.health().components.empty(); }));
}

TEST_CASE("a start that throws holds up only the siblings that depend on it") {
  const auto [chosen, expected] = GENERATE(table<strategy, events>({
      {strategy::one_for_one, {"+a", "+c"}},
      {strategy::rest_for_one, {"+a"}},
  }));
  const stage on;
  const supervision_tree tree{
      {.strategy = chosen,
       .backoff = an_hour,
       .children = {on.child("a"), throwing_at_first(on.child("b"), 1), on.child("c")}}};
  CHECK(on.take() == expected);
  CHECK(status(tree, "b")->state == condition::restarting);
  CHECK(status(tree, "b")->cause == "no such file");
}

TEST_CASE("a start that returns no actor is a failure") {
  const supervision_tree tree{
      {.backoff = an_hour, .children = {{.id = "a", .start = [](auto&) { return caf::actor{}; }}}}};
  CHECK_THAT(status(tree, "a")->cause, Contains("no actor"));
}

TEST_CASE("an exception's text is the cause, and nothing goes to standard output") {
  using doubler = caf::typed_actor<caf::replies_to<int>::with<int>>;
  const auto start = GENERATE(
      as<std::function<caf::actor(const child_context&)>>{},
      [](const child_context& context) {
        return context.spawn([](const std::string& text) { throw std::runtime_error{text}; },
                             std::string{"disk on fire"});
      },
      [](const child_context& context) {
        auto actor = context.spawn<caf::detached>([](doubler::pointer) -> doubler::behavior_type {
          return {[](int) -> int { throw std::runtime_error{"disk on fire"}; }};
        });
        detail::post(actor, 1);
        return actor;
      });
  std::string cause;
  const auto printed = output_of(stdout, [&] {
    const supervision_tree tree{{.backoff = an_hour, .children = {{.id = "a", .start = start}}}};
    if (reaches(tree, "a", condition::restarting))
      cause = status(tree, "a")->cause;
  });
  CHECK(cause == "disk on fire");
  CHECK(printed.empty());
}

TEST_CASE("a child's first report stands, and it finds itself in its place") {
  const stage on;
  const auto start = [on](const child_context& context) {
    const gate reported;
    auto actor = context.spawn<caf::detached>(
        [on, reported, place = context.place](caf::event_based_actor* self) {
          place.report(condition::down, "no broker");
          reported.open();
          on.note(place.current().id() == self->id() ? "found" : "lost");
          return run_errands(self);
        });
    reported.wait(); // So that the child runs ahead of its supervisor.
    on.note(context.place.current() ? "filled" : "empty");
    return actor;
  };
  const supervision_tree tree{{.children = {{.id = "a", .start = start}}}};
  on.expect({"empty", "found"});
  CHECK(status(tree, "a")->state == condition::down);
  CHECK(status(tree, "a")->cause == "no broker");
  tree.find("a").report(condition::up);
  CHECK(tree.health().up());
}
