// The driver for mailroom's C++ interface, on any back end, with default settings.

#include "processes.hpp"
#include "watcher.hpp"
#include "workload.hpp"

#include <algorithm>
#include <atomic>
#include <latch>
#include <numeric>

namespace bench {

namespace {

using clock = std::chrono::steady_clock;
using send_one = void (workload::*)(std::size_t number);

constexpr auto pace = 5ms;
constexpr auto settling = 200ms;

result send_bulk(const request& asked) {
  workload run{asked};
  run.declare();
  auto measured = timed([&] { run.send_in_bulks(); });
  run.app().stop(); // Waits for a spool to empty.
  run.expect_unfinished(asked.count);
  return measured;
}

void send_from_threads(workload& run, send_one send, std::size_t count, std::size_t senders) {
  from_threads(count, senders, [&](std::size_t number) { (run.*send)(number); });
}

result send_each(const request& asked, std::size_t senders) {
  workload run{asked};
  run.declare();
  auto measured = timed([&] { send_from_threads(run, &workload::send, asked.count, senders); });
  run.expect_unfinished(asked.count);
  return measured;
}

/// The broker is down meanwhile, so all of it stays in the outbox.
result stash(const request& asked) {
  workload run{asked};
  auto measured = timed([&] { run.app().transaction([&](auto&) { run.send_in_bulks(); }); });
  run.expect_unsent(asked.count);
  return measured;
}

result forward(const request& asked) {
  workload run{asked};
  run.declare();
  auto measured = timed([&] {
    run.app().start();
    run.await_forwarded();
  });
  run.expect_unfinished(asked.count);
  return measured;
}

result drain(const request& asked) {
  workload run{asked};
  run.listen();
  auto measured = timed([&] {
    run.app().start();
    run.await_handled();
  });
  run.expect_finished();
  return measured;
}

result drain_watched(const request& asked) {
  watcher::choose_settings();
  workload run{asked};
  run.listen();
  watcher operators{run.app()};
  auto measured = timed([&] {
    operators.start();
    run.app().start();
    run.await_handled();
  });
  operators.expect_to_see(destination);
  run.expect_finished();
  return measured;
}

/// The CPU and memory that this reports are not the consumers'.
result drain_together(const request& asked, std::size_t processes) {
  const auto seen = shared_array<char>(asked.count);
  const auto handled = shared_array<std::atomic<std::size_t>>(processes);
  barrier ready;
  barrier finished;
  std::vector<pid_t> consumers;
  for (auto& own : handled) {
    consumers.push_back(in_child([&] {
      workload run{asked};
      run.listen([&](std::size_t number) { seen[number] = 1; });
      ready.arrive_and_wait();
      run.app().start();
      while (std::accumulate(handled.begin(), handled.end(), std::size_t{0}) < asked.count) {
        std::this_thread::sleep_for(1ms);
        own = run.handled();
      }
      finished.arrive();
    }));
  }
  ready.arrive_and_wait();
  auto measured = timed([&] { finished.arrive_and_wait(); });
  std::ranges::for_each(consumers, expect_success);
  expect_count("messages handled", std::ranges::count(seen, 1), asked.count);
  workload{asked}.expect_unfinished(0);
  return measured;
}

result flow(workload& run, const std::function<void()>& send) {
  run.listen();
  run.app().start();
  std::this_thread::sleep_for(settling);
  auto measured = timed([&] {
    send();
    run.await_handled();
  });
  run.expect_finished();
  return measured;
}

result flow_in_bulks(const request& asked) {
  workload run{asked};
  return flow(run, [&] { run.send_in_bulks(); });
}

/// Opens every connection of the pool, as the peer does before its clock starts.
void fill_pool(mailroom::app& app) {
  const auto size = app.settings().integer("mailroom.db.pool-size");
  std::latch all_begun{size};
  std::vector<std::jthread> threads(size);
  for (auto& thread : threads)
    thread = std::jthread{[&] { app.transaction([&](auto&) { all_begun.arrive_and_wait(); }); }};
}

result commit_together(const request& asked, std::size_t senders) {
  workload run{asked};
  fill_pool(run.app());
  return flow(run, [&] { send_from_threads(run, &workload::commit, asked.count, senders); });
}

void send_paced(workload& run, send_one send, std::span<clock::time_point> sent) {
  const auto start = clock::now() + settling;
  for (std::size_t number = 0; number < sent.size(); ++number) {
    std::this_thread::sleep_until(start + pace * static_cast<int>(number));
    sent[number] = clock::now();
    (run.*send)(number);
  }
}

/// Listens while `send` fills in `sent`.
result measure_delays(const request& asked, std::span<const clock::time_point> sent,
                      const std::function<void(workload&)>& send) {
  std::vector<clock::time_point> arrived(asked.count);
  workload run{asked};
  run.listen([&](std::size_t number) { arrived.at(number) = clock::now(); });
  run.app().start();
  auto measured = timed([&] {
    send(run);
    run.await_handled();
  });
  run.expect_finished();
  for (std::size_t number = 0; number < asked.count; ++number)
    measured.delays_ms.push_back((arrived[number] - sent[number]) /
                                 std::chrono::duration<double, std::milli>{1});
  return measured;
}

result latency(const request& asked, send_one send) {
  std::vector<clock::time_point> sent(asked.count);
  return measure_delays(asked, sent, [&](workload& run) { send_paced(run, send, sent); });
}

/// Both processes read the same monotonic clock.
result latency_apart(const request& asked) {
  const auto sent = shared_array<clock::time_point>(asked.count);
  barrier listening;
  const pid_t sender = in_child([&] {
    listening.arrive_and_wait();
    workload run{asked};
    run.declare();
    send_paced(run, &workload::send, sent);
  });
  return measure_delays(asked, sent, [&](workload&) {
    listening.arrive();
    expect_success(sender);
  });
}

/// The count is of listeners, each on a destination of its own.
result idle(const request& asked) {
  workload run{asked};
  for (std::size_t index = 0; index < asked.count; ++index)
    run.app().listen(fmt::format("idle-{}", index), [](std::string_view) {});
  run.app().start();
  std::this_thread::sleep_for(500ms);
  auto measured = timed([] { std::this_thread::sleep_for(10s); });
  expect_count("destinations", run.app().status().size(), asked.count);
  return measured;
}

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const step_table steps{
      {"send-bulk", send_bulk},
      {"fill", send_bulk},
      {"send-64", [](const request& asked) { return send_each(asked, 64); }},
      {"send-32", [](const request& asked) { return send_each(asked, 32); }},
      {"send-1", [](const request& asked) { return send_each(asked, 1); }},
      {"drain", drain},
      {"drain-watched", drain_watched},
      {"drain-4", [](const request& asked) { return drain_together(asked, 4); }},
      {"flow", flow_in_bulks},
      {"latency", [](const request& asked) { return latency(asked, &workload::send); }},
      {"latency-apart", latency_apart},
      {"idle", idle},
      {"stash", stash},
      {"forward", forward},
      {"commit-16", [](const request& asked) { return commit_together(asked, 16); }},
      {"commit-latency", [](const request& asked) { return latency(asked, &workload::commit); }},
  };
  return run_driver(argc, argv, steps, MAILROOM_BENCH_VERSION);
}
