// Listeners on a broker that is far away, cut off, or that refuses some messages.

#include <atomic>

#include "conformance/sandbox.hpp"

namespace mailroom::test {
namespace {

using namespace transports;

/// `memory:`, with faults. Its calls take no time, but fail as slow ones would at their deadline.
struct awkward_broker final : transport {
  static constexpr duration cost_of_a_group = 5ms;
  static inline std::atomic<bool> cut_off;
  static inline std::atomic<std::size_t> declared;

  struct link final : connection {
    explicit link(std::unique_ptr<connection> real) : real{std::move(real)} {}

    connection& reach(std::size_t groups = 0) {
      time_left -= cost_of_a_group * static_cast<int>(groups);
      if (cut_off || time_left < 0ms)
        throw unavailable{"no answer"};
      return *real;
    }

    void set_deadline(instant at) override { time_left = at - steady_now(); }
    void declare(std::span<const group_spec> groups) override {
      reach(groups.size()).declare(groups);
      declared += groups.size();
    }
    bool forget(std::string_view destination, std::string_view group) override {
      return reach().forget(destination, group);
    }
    std::vector<refusal> publish(std::span<const publication* const> batch) override {
      std::vector<refusal> refused;
      for (std::size_t outer = 0; outer < batch.size(); ++outer) {
        const auto& [destination, messages] = *batch[outer];
        publication taken{destination};
        for (std::size_t inner = 0; inner < messages.size(); ++inner) {
          if (holds_dead_letters(destination) && messages[inner].payload() == "large")
            refused.push_back({outer, inner, "too large"});
          else
            taken.messages.push_back(messages[inner]);
        }
        reach().publish(std::vector<const publication*>{&taken});
      }
      return refused;
    }
    std::vector<exchange_reply> exchange(std::span<const exchange_request* const> batch) override {
      return reach(batch.size()).exchange(batch);
    }
    upkeep maintain() override { return reach().maintain(); }
    page browse(std::string_view destination, std::int64_t from) override {
      return reach().browse(destination, from);
    }
    void remove(std::string_view destination, std::span<const std::int64_t> positions) override {
      reach().remove(destination, positions);
    }
    std::vector<destination_status> inspect(std::string_view only) override {
      return reach().inspect(only);
    }

    std::unique_ptr<connection> real;
    instant::duration time_left{};
  };

  transports::capabilities capabilities() const override { return real->capabilities(); }
  std::unique_ptr<connection> connect(instant by, waker wake) override {
    return std::make_unique<link>(real->connect(by, std::move(wake)));
  }

  static inline std::unique_ptr<transport> real;
};

struct awkward_sandbox : sandbox {
  awkward_sandbox() : sandbox{"memory:awkward"} {
    register_scheme("awkward", [](const url&, const settings&) -> std::unique_ptr<transport> {
      return std::make_unique<awkward_broker>();
    });
    awkward_broker::cut_off = false;
    awkward_broker::declared = 0;
  }

  settings awkward(overrides changes = {}) const {
    awkward_broker::real = open(with(changes));
    changes["messaging.url"] = "awkward:";
    return with(changes);
  }
};

TEST_CASE_METHOD(awkward_sandbox, "more listeners than one timeout can serve all get messages") {
  const auto groups = numbered("g", 150);
  recorder seen;
  app{with()}.send(orders, "x");
  app app{awkward({{"messaging.timeout", "500ms"}})};
  for (const auto& group : groups)
    app.listen(orders, {.group = group}, into(seen));
  app.start();
  CHECK(seen.wait_for_count(groups.size()).size() == groups.size());
}

TEST_CASE_METHOD(awkward_sandbox, "a listener that is added does not declare the others again") {
  const auto groups = numbered("g", 20);
  recorder seen;
  app app{awkward()};
  app.send(orders, "x");
  app.start();
  for (std::size_t index = 0; index < groups.size(); ++index) {
    app.listen(orders, {.group = groups[index]}, into(seen));
    seen.wait_for_count(index + 1);
  }
  CHECK(awkward_broker::declared <= 2 * groups.size());
}

TEST_CASE_METHOD(awkward_sandbox,
                 "rule 5: a refused dead letter neither holds nor repeats others") {
  app app{awkward()};
  app.send_batch(orders, {"a", "large", "b"});
  auto listener = app.listen_batch(orders, [](batch<std::string>& values) {
    for (std::size_t index = 0; index < values.size(); ++index)
      values.fail(index, reject{"no"});
  });
  app.start();
  wait_until_dead(listener, 2);
  CHECK(payloads_of(app.dead_letters(orders).list()) == texts{"a", "b"});
  CHECK(group_of(app).in_flight == 1);
}

TEST_CASE_METHOD(awkward_sandbox, "rule 6: a dead letter is not written once its lease is lost") {
  auto impatient = short_lease;
  impatient["messaging.timeout"] = "200ms";
  recorder rejected;
  app holder{awkward(impatient)};
  app peer{with(short_lease)};
  auto listener = holder.listen(orders, [&](const std::string& payload) {
    awkward_broker::cut_off = payload == "taken over";
    rejected.add(payload);
    throw reject{"no"};
  });
  peer.send(orders, "taken over");
  holder.start();
  rejected.wait_for_count(1);

  auto taker = peer.listen(orders, [](const message&) {});
  peer.start();
  wait_until_handled(taker, 1);
  peer.stop();
  awkward_broker::cut_off = false;
  peer.send(orders, "bad");
  wait_until_dead(listener, 1);
  CHECK(distinct(payloads_of(peer.dead_letters(orders).list())) == texts{"bad"});
}

} // namespace
} // namespace mailroom::test
