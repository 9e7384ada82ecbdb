// A destination's max-backlog, and compression.

#include <atomic>
#include <random>
#include <thread>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

using namespace transports;

overrides limited_to(int limit, const std::string& timeout = "30s") {
  return {{"messaging.max-backlog", std::to_string(limit)}, {"messaging.timeout", timeout}};
}

template <class Call>
std::string outage_in(Call call) {
  try {
    call();
  } catch (const unavailable& cause) {
    return cause.what();
  }
  return "no outage";
}

TEST_CASE_METHOD(sandbox, "at max-backlog each kind of send fails, naming the slow group") {
  if (!can().exact_status)
    return;
  const auto setting = "messaging.destinations." + orders + ".max-backlog";
  app sender{with({{setting, "3"}, {"messaging.timeout", "500ms"}})};
  app workers{with()};
  workers.declare(orders, {.group = "stuck"});
  workers.listen(orders, [](const message&) {});
  workers.start();
  sender.send(orders, "a");
  sender.send(orders, "b", {.delay = can().delay ? 1h : 0h});
  for (const auto& why : {outage_in([&] {
                            sender.send_batch(orders, {"c", "d"});
                          }),
                          outage_in([&] { sender.send(orders, "e"); }),
                          outage_in([&] { sender.send_async(orders, "f").get(); })})
    CHECK_THAT(why, Contains("'" + orders + "'") && Contains("'stuck'") && Contains(setting));
  CHECK(kept() == texts{"a", "b", "c"});

  sender.send_batch(orders + "-other", numbered("", 10));
  workers.forget(orders, "stuck");
  sender.send(orders, "g");
}

TEST_CASE_METHOD(sandbox, "with no group all that is kept is backlog, queued sends included") {
  if (!can().exact_status)
    return;
  app sender{with(limited_to(50, "500ms"))};
  std::vector<std::future<std::string>> sends;
  for (const auto& payload : numbered("", 51))
    sends.push_back(sender.send_async(orders, payload));
  CHECK_THAT(outage_in([&] { sends.back().get(); }),
             Contains("no group") && Contains("mailroom.messaging.max-backlog (50)"));
  CHECK(kept() == numbered("", 50));
}

TEST_CASE_METHOD(sandbox, "threads and long batches keep under max-backlog, and in order") {
  if (!can().exact_status)
    return;
  constexpr int limit = 8;
  recorder seen;
  recorder<std::int64_t> backlogs;
  app watcher{with()};
  app app{with(limited_to(limit))};
  app.listen(orders, [&](const std::string& payload) {
    const auto now = group_of(watcher);
    backlogs.add(*now.ready + *now.in_flight + *now.waiting);
    seen.add(payload);
  });
  app.start();
  std::vector<std::future<void>> senders;
  for (const auto* prefix : {"a", "b", "c"})
    senders.push_back(std::async(std::launch::async, [&, prefix] {
      for (const auto& payload : numbered(prefix, 30))
        app.send(orders, payload);
    }));
  app.send_batch(orders, numbered("z", 100));
  for (auto& sender : senders)
    sender.get();
  CHECK(distinct(seen.wait_for_count(190)).size() == 190);
  CHECK(starting_with("z", kept()) == numbered("z", 100));
  CHECK(std::ranges::max(backlogs.items()) <= limit);
}

TEST_CASE_METHOD(sandbox, "a handler held back by max-backlog loses no attempt") {
  if (!can().exact_status)
    return;
  const auto next = orders + "-next";
  recorder<int> attempts;
  recorder seen;
  app app{with(
      {{"messaging.destinations." + next + ".max-backlog", "1"}, {"messaging.timeout", "500ms"}})};
  app.send(next, "first");
  app.send(orders, "second");
  app.listen(orders, {.retry = {.max_attempts = 1}},
             [&](const std::string& payload, delivery& current) {
               attempts.add(current.attempt());
               app.send(next, payload);
             });
  app.start();
  attempts.wait_for_count(2);
  app.listen(next, into(seen));
  CHECK(seen.wait_for_count(2) == texts{"first", "second"});
  CHECK(std::ranges::max(attempts.items()) == 1);
}

TEST_CASE_METHOD(sandbox, "max-backlog holds back no dead letter and no replay") {
  app{with()}.send_batch(orders, numbered("", 5));
  app app{with(limited_to(1))};
  auto listener = app.listen(orders, [](const message&) { throw reject{"no"}; });
  app.start();
  wait_until_dead(listener, 5);
  app.stop();
  CHECK(app.dead_letters(orders).replay() == 5);
  check_figures(app, {.ready = 5});
}

std::atomic<int> inspections;

/// Takes every send. It gives a backlog only for the destination `counted`.
struct vague_broker final : transport {
  struct link final : connection {
    void set_deadline(instant) override {}
    void declare(std::span<const group_spec>) override {}
    bool forget(std::string_view, std::string_view) override { return false; }
    std::vector<refusal> publish(std::span<const publication* const>) override { return {}; }
    std::vector<exchange_reply> exchange(std::span<const exchange_request* const>) override {
      return {};
    }
    upkeep maintain() override { return {}; }
    page browse(std::string_view, std::int64_t) override { return {}; }
    void remove(std::string_view, std::span<const std::int64_t>) override {}
    std::vector<destination_status> inspect(std::string_view only) override {
      ++inspections;
      if (only == "counted")
        return {{"counted", 0}};
      return {{.name = std::string{only}, .groups = {{"workers", 0}}}};
    }
  };

  transports::capabilities capabilities() const override { return {}; }
  std::unique_ptr<connection> connect(instant, waker) override { return std::make_unique<link>(); }
};

TEST_CASE_METHOD(sandbox, "the backlog is asked for seldom, and must be known") {
  register_scheme("vague", [](const url&, const settings&) -> std::unique_ptr<transport> {
    return std::make_unique<vague_broker>();
  });
  inspections = 0;
  app{with({{"messaging.url", "vague:"}})}.send(orders, "free");
  CHECK(inspections == 0);

  app sender{with({{"messaging.url", "vague:"}, {"messaging.max-backlog", "5000"}})};
  for (const auto& payload : numbered("", 1000))
    sender.send("counted", payload);
  CHECK(inspections < 100);
  CHECK_THROWS_AS(sender.send_async(orders, "x"), usage_error);
  CHECK_THROWS_WITH(sender.send(orders, "x"), Contains("honour mailroom.messaging.max-backlog"));
}

const overrides zstd{{"messaging.compression", "zstd"}};
const std::string wordy = "tea" + std::string(5000, 'a');

/// Stores bytes under the header that marks compression, as another program might.
void publish_marked(const settings& from, const std::string& destination,
                    const std::string& payload, const std::string& encoding = "zstd") {
  const header_map headers{{"mailroom-encoding", encoding}};
  const publication one{
      destination,
      {message_builder{destination}.build({.id = "raw", .payload = payload, .headers = &headers})}};
  const auto broker = open(from);
  const auto link = broker->connect(steady_now() + deadline, [](const std::string&) {});
  link->set_deadline(steady_now() + deadline);
  REQUIRE(link->publish(std::vector{&one}).empty());
}

/// A frame that does not state its size, with one block that repeats `x`.
std::string unsized_frame(unsigned size) {
  const auto block = size << 3U | 0b011U;
  return std::string{"\x28\xb5\x2f\xfd\x00\x38", 6} + static_cast<char>(block) +
         static_cast<char>(block >> 8U) + static_cast<char>(block >> 16U) + 'x';
}

TEST_CASE_METHOD(sandbox, "payloads worth it are compressed, and any receiver reads them") {
  std::string noise(5000, '\0');
  std::ranges::generate(noise, std::mt19937{1});
  const texts payloads{wordy, noise, std::string(100, 'a'), ""};
  send_options options{.headers = {{"source", "till"}}, .id = "one"};
  app sender{with({{"messaging.destinations." + orders + ".compression", "zstd"}})};
  // A key each, since a queue may show only the first message of one.
  const auto key_of = [](std::string_view payload) { return std::to_string(payload.size()); };
  for (const auto& payload : payloads) {
    options.key = key_of(payload);
    sender.send(orders, payload, options);
  }
  auto stored = kept();
  const auto frame = std::ranges::find_if(
      stored, [&](const auto& next) { return std::ranges::count(payloads, next) == 0; });
  REQUIRE(frame != stored.end());
  CHECK(frame->size() < 100);
  *frame = wordy;
  CHECK_THAT(stored, in_turn(payloads));

  recorder<message> seen;
  app receiver{with()};
  receiver.listen(orders, [&](const message& received) { seen.add(received); });
  receiver.start();
  CHECK_THAT(payloads_of(seen.wait_for_count(4)), in_turn(payloads));
  for (const auto& received : seen.items()) {
    CHECK(received.headers() == options.headers);
    CHECK(received.key() == key_of(received.payload()));
    CHECK(received.id() == "one");
    CHECK(received.destination() == orders);
  }
}

TEST_CASE_METHOD(sandbox, "a compressed message can be deferred, buried and replayed") {
  std::promise<deferred> held;
  recorder<message> seen;
  app app{with(zstd)};
  auto listener = app.listen(orders, [&](const message& received, delivery& current) {
    if (seen.add(received) == 1)
      held.set_value(current.defer());
  });
  app.start();
  app.send(orders, wordy);
  seen.wait_for_count(1);
  app.send(orders, "after");
  seen.wait_for_count(2);
  auto token = held.get_future().get();
  CHECK(token.message().payload() == wordy);
  token.fail(reject{"no"});
  wait_until_dead(listener, 1);

  const auto letters = app.dead_letters(orders).list();
  REQUIRE(payloads_of(letters) == texts{wordy});
  CHECK(letters.front().header(error_header) == "no");
  CHECK_FALSE(letters.front().header("mailroom-encoding"));
  app.dead_letters(orders).replay();
  const auto again = seen.wait_for_count(3).back();
  CHECK(again.payload() == wordy);
  CHECK(again.headers().empty());
}

TEST_CASE_METHOD(sandbox, "a frame that cannot be read is buried whole, and alone") {
  app sender{with(zstd)};
  sender.send(orders, wordy);
  const auto frame = kept().front();
  auto flipped = frame;
  flipped[flipped.find("tea")] = 's';
  const texts bad{flipped, frame.substr(0, frame.size() - 1), "", unsized_frame(100'000)};
  for (const auto& payload : bad)
    publish_marked(with(), orders, payload);
  publish_marked(with(), orders, frame, "gzip");
  publish_marked(with(), orders, unsized_frame(3));
  sender.send(orders, "plain");

  recorder seen;
  app app{with({{"limits.payload", "10KiB"}})};
  auto listener = app.listen_batch(orders, [&](batch<std::string>& payloads) {
    for (const auto& payload : payloads)
      seen.add(payload);
  });
  app.start();
  wait_until_dead(listener, 5);
  wait_until_handled(listener, 3);
  CHECK_THAT(seen.items(), in_turn({wordy, "xxx", "plain"}));
  const auto letters = app.dead_letters(orders).list();
  const texts buried{bad[0], bad[1], bad[2], bad[3], frame};
  REQUIRE_THAT(payloads_of(letters), in_turn(buried));
  const texts causes{"damaged", "damaged", "damaged", "limits.payload", "other than zstd"};
  for (std::size_t index = 0; index < causes.size(); ++index) {
    CHECK_THAT(error_of(letters, buried[index]), Contains(causes[index]));
    CHECK_FALSE(letters[index].header("mailroom-encoding"));
  }
}

TEST_CASE_METHOD(sandbox, "limits.payload applies to the original, on both sides") {
  app strict{with({{"messaging.compression", "zstd"}, {"limits.payload", "1KiB"}})};
  CHECK_THROWS_WITH(strict.send(orders, wordy), Contains("mailroom.limits.payload"));
  app lenient{with(zstd)};
  lenient.send(orders, wordy);
  auto listener = strict.listen(orders, [](const message&) {});
  strict.start();
  wait_until_dead(listener, 1);
  strict.stop();
  CHECK(strict.dead_letters(orders).replay() == 1);

  recorder seen;
  lenient.listen(orders, into(seen));
  lenient.start();
  CHECK(seen.wait_for_count(1) == texts{wordy});
}

TEST_CASE_METHOD(sandbox, "a batch expands to no more than max-in-flight-size") {
  recorder<std::size_t> sizes;
  app app{with({{"messaging.compression", "zstd"}, {"messaging.max-in-flight-size", "16KiB"}})};
  app.send_batch(orders, texts(20, wordy));
  auto listener = app.listen_batch(orders, [&](batch<message>& all) { sizes.add(all.size()); });
  app.start();
  wait_until_handled(listener, 20);
  CHECK(std::ranges::max(sizes.items()) <= 3);
  CHECK((std::ranges::max(sizes.items()) == 3 || can().pushes));
}

TEST_CASE_METHOD(sandbox, "the header that marks compression is refused") {
  app sender{with()};
  CHECK_THROWS_WITH(sender.send(orders, "x", {.headers = {{"mailroom-encoding", "zstd"}}}),
                    Contains("'mailroom-encoding' is mailroom's own"));
  CHECK(kept().empty());
}

} // namespace
} // namespace mailroom::test
