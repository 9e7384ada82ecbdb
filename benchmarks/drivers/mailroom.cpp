// The driver for mailroom's C++ interface, on any back end, with default settings.

#include "workload.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <span>
#include <system_error>

namespace bench {

namespace {

using clock = std::chrono::steady_clock;

constexpr auto pace = 5ms;
constexpr auto settling = 200ms;

result send_bulk(const request& asked) {
  workload run{asked};
  run.declare();
  auto measured = timed([&] { run.send_in_bulks(); });
  run.expect_unfinished(asked.count);
  return measured;
}

result send_each(const request& asked, std::size_t senders) {
  workload run{asked};
  run.declare();
  auto measured = timed([&] {
    std::vector<std::future<void>> threads(senders);
    for (std::size_t sender = 0; sender < senders; ++sender) {
      threads[sender] = std::async(std::launch::async, [&, sender] {
        for (auto number = sender; number < asked.count; number += senders)
          run.app().send(destination, payload(number));
      });
    }
    for (auto& thread : threads)
      thread.get();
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

result flow(const request& asked) {
  workload run{asked};
  run.listen();
  run.app().start();
  std::this_thread::sleep_for(settling);
  auto measured = timed([&] {
    run.send_in_bulks();
    run.await_handled();
  });
  run.expect_finished();
  return measured;
}

void check_call(bool succeeded, const char* name) {
  if (!succeeded)
    throw std::system_error{errno, std::generic_category(), name};
}

void send_paced(workload& run, std::span<clock::time_point> sent) {
  const auto start = clock::now() + settling;
  for (std::size_t number = 0; number < sent.size(); ++number) {
    std::this_thread::sleep_until(start + pace * static_cast<int>(number));
    sent[number] = clock::now();
    run.app().send(destination, payload(number));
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
    measured.delays_ms.push_back((arrived[number] - sent[number]) / 1.0ms);
  return measured;
}

result latency(const request& asked) {
  std::vector<clock::time_point> sent(asked.count);
  return measure_delays(asked, sent, [&](workload& run) { send_paced(run, sent); });
}

/// Forks the sender before any thread exists. Both processes read the same monotonic clock.
result latency_apart(const request& asked) {
  void* shared = mmap(nullptr, asked.count * sizeof(clock::time_point), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check_call(shared != MAP_FAILED, "mmap");
  const std::span sent{static_cast<clock::time_point*>(shared), asked.count};
  std::array<int, 2> go{};
  check_call(pipe(go.data()) == 0, "pipe");
  const pid_t sender = fork();
  check_call(sender >= 0, "fork");
  if (sender == 0) {
    close(go[1]);
    char nothing = 0;
    check_call(read(go[0], &nothing, 1) == 0, "read");
    workload run{asked};
    run.declare();
    send_paced(run, sent);
    _exit(0);
  }
  return measure_delays(asked, sent, [&](workload&) {
    close(go[1]);
    int status = 0;
    check_call(waitpid(sender, &status, 0) == sender, "waitpid");
    expect_count("the sender's status", status, 0);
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
      {"send-32", [](const request& asked) { return send_each(asked, 32); }},
      {"send-1", [](const request& asked) { return send_each(asked, 1); }},
      {"drain", drain},
      {"flow", flow},
      {"latency", latency},
      {"latency-apart", latency_apart},
      {"idle", idle},
  };
  return run_driver(argc, argv, steps, MAILROOM_BENCH_VERSION);
}
