// Runs one job of docs/growth.md in phases. After each it prints the phase's name and waits for a
// line of input, so that the runner can measure it from outside.

#include "harness.hpp"

#include <mailroom/mailroom.hpp>

#include <atomic>
#include <chrono>
#include <iostream>
#include <ranges>
#include <stdexcept>
#include <thread>

namespace bench {

using namespace std::chrono_literals;

namespace {

constexpr std::size_t fresh_messages = 200;
constexpr int status_calls = 5;

void ends(std::string_view phase) {
  std::cout << phase << '\n' << std::flush;
  if (std::string line; !std::getline(std::cin, line))
    throw std::runtime_error{"the runner has gone"};
}

/// Counts numbers once each, since any message may come twice.
class arrivals {
public:
  explicit arrivals(std::size_t count) : seen_(count) {}

  /// False if it had come before.
  bool add(std::size_t number) {
    if (seen_.at(number).test_and_set())
      return false;
    if (++count_ >= awaited_)
      count_.notify_all();
    return true;
  }

  void await(std::size_t count) {
    awaited_ = count;
    for (std::size_t now = 0; (now = count_) < count;)
      count_.wait(now);
  }

  bool empty() const { return count_ == 0; }
  void await_all() { await(seen_.size()); }

private:
  std::vector<std::atomic_flag> seen_;
  std::atomic<std::size_t> count_ = 0;
  std::atomic<std::size_t> awaited_ = 0;
};

/// Before what the handlers use is destroyed.
struct stops_at_exit {
  mailroom::app& app;
  ~stops_at_exit() { app.stop(); }
};

void ask_status(mailroom::app& app) {
  for (int call = 0; call < status_calls; ++call)
    app.status();
  ends("status");
}

/// One at a time, each after the last was handled.
void send_fresh(mailroom::app& app, std::size_t first, arrivals& handled) {
  for (std::size_t number = 0; number < fresh_messages; ++number) {
    app.send("job0", payload(first + number));
    handled.await(number + 1);
  }
  ends("fresh");
}

void stay_idle() {
  std::this_thread::sleep_for(5s);
  ends("idle");
}

void many_destinations(mailroom::app& app, std::size_t count) {
  const auto name = [](std::size_t number) { return "job" + std::to_string(number); };
  arrivals handled{count};
  arrivals fresh{fresh_messages};
  const stops_at_exit stopper{app};
  for (std::size_t number = 0; number < count; ++number)
    app.send(name(number), payload(number));
  ends("send");
  for (std::size_t number = 0; number < count; ++number)
    app.listen(name(number), [&](std::string_view got) {
      number_of(got) < count ? handled.add(number_of(got)) : fresh.add(number_of(got) - count);
    });
  app.start();
  handled.await_all();
  ends("listen");
  stay_idle();
  send_fresh(app, count, fresh);
  ask_status(app);
  app.stop();
  ends("stop");
}

/// Message `n` has the key `n % keys`, or none if there are no keys.
void fill(mailroom::app& app, std::size_t count, std::size_t keys) {
  const auto message = [keys](std::size_t number) {
    return mailroom::outgoing{payload(number),
                              {.key = keys == 0 ? "" : std::to_string(number % keys)}};
  };
  app.declare("job0");
  app.send_batch("job0", std::views::iota(std::size_t{0}, count) | std::views::transform(message));
  ends("send");
}

void many_keys(mailroom::app& app, std::size_t keys, bool ordered) {
  arrivals handled{keys * 3};
  const stops_at_exit stopper{app};
  fill(app, keys * 3, keys);
  app.listen("job0", {.concurrency = 4, .ordered = ordered},
             [&](std::string_view got) { handled.add(number_of(got)); });
  app.start();
  handled.await_all();
  app.stop();
  ends("drain");
}

/// Each of the first `count` messages waits for a retry. If ordered, one more stands behind each.
void many_retries(mailroom::app& app, std::size_t count, bool ordered) {
  const auto total = ordered ? 2 * count : count;
  // Long enough for the phases in between.
  const auto wait = std::chrono::ceil<mailroom::duration>(15s + count * (ordered ? 600us : 120us));
  arrivals failed{count};
  arrivals handled{total};
  arrivals fresh{fresh_messages};
  const stops_at_exit stopper{app};
  fill(app, total, ordered ? count : 0);
  app.listen_batch("job0", {.ordered = ordered}, [&](mailroom::batch<std::string_view>& batch) {
    for (std::size_t index = 0; index < batch.size(); ++index) {
      if (const auto number = number_of(batch[index]); number >= total)
        fresh.add(number - total);
      else if (number < count && failed.add(number))
        batch.fail(index, mailroom::retry_after{wait});
      else
        handled.add(number);
    }
  });
  app.start();
  failed.await_all();
  ends("fail");
  send_fresh(app, total, fresh);
  ask_status(app);
  stay_idle();
  if (!handled.empty())
    throw std::runtime_error{"the retries fell due before the phases beside them had ended; use a "
                             "quieter machine, or --divide"};
  handled.await_all();
  app.stop();
  ends("return");
}

} // namespace

} // namespace bench

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  const auto job = app.settings().expand("${growth.job}");
  const auto count = std::stoul(app.settings().expand("${growth.count}"));
  app.status();
  bench::ends("connect");
  if (job == "destinations")
    bench::many_destinations(app, count);
  else if (job.ends_with("keys"))
    bench::many_keys(app, count, job.starts_with("ordered"));
  else
    bench::many_retries(app, count, job.starts_with("ordered"));
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
