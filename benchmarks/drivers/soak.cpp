// A process of the soak. Until its input ends, it answers each line with a line of JSON: what it
// has done and what it holds. With `--soak.rate=N` it sends the main stream, and with
// `--soak.consume=true` it handles it.

#include "harness.hpp"
#include "soak_features.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <thread>

#include <malloc.h>

namespace bench {

namespace {

constexpr std::string_view main_stream = "bench";
constexpr std::size_t least_bulk = 100;

/// Counts the distinct numbers that it is shown, and keeps only those past the first gap.
class distinct_count {
public:
  void add(std::size_t number) {
    if (number < first_missing_)
      return;
    const auto place = number - first_missing_;
    if (place >= seen_.size())
      seen_.resize(place + 1);
    count_ += std::exchange(seen_[place], true) ? 0 : 1;
    for (; !seen_.empty() && seen_.front(); ++first_missing_)
      seen_.pop_front();
  }

  std::size_t count() const { return count_; }

private:
  std::deque<bool> seen_;
  std::size_t first_missing_ = 0;
  std::atomic<std::size_t> count_ = 0;
};

/// A rate of 0 is flat out. Any other is sent in up to a hundred bulks a second.
void produce(mailroom::app& app, std::size_t rate, std::atomic<std::size_t>& sent,
             const std::stop_token& stop) {
  std::vector<std::string> bulk(rate == 0 ? bulk_size
                                          : std::clamp(rate / 100, least_bulk, bulk_size));
  const auto start = std::chrono::steady_clock::now();
  const std::chrono::duration<double> pace{rate == 0 ? 0 : 1 / static_cast<double>(rate)};
  while (!stop.stop_requested()) {
    std::ranges::generate(bulk, [number = sent.load()]() mutable { return payload(number++); });
    app.send_batch(main_stream, bulk);
    sent += bulk.size();
    std::this_thread::sleep_until(start + pace * sent.load());
  }
}

std::jthread or_exit(std::function<void(const std::stop_token&)> work) {
  return std::jthread{[work = std::move(work)](const std::stop_token& stop) {
    try {
      work(stop);
    } catch (const std::exception& failure) {
      std::cerr << "soak: " << failure.what() << '\n';
      std::_Exit(1);
    }
  }};
}

void soak(mailroom::app& app) {
  std::atomic<std::size_t> sent = 0;
  distinct_count handled;
  feature_rounds features{app};
  const auto answer = [&] {
    const auto between_rounds = features.pause();
    const auto heap = ::mallinfo2();
    std::cout << fmt::format(R"({{"sent":{},"handled":{},"calls":{},"timeouts":{},"heap":{}}})",
                             sent.load(), handled.count(), features.calls(), features.timeouts(),
                             heap.uordblks + heap.hblkhd)
              << '\n'
              << std::flush;
  };
  if (app.settings().find("soak.consume"))
    app.listen(main_stream, [&](std::string_view got) { handled.add(number_of(got)); });
  app.declare(main_stream);
  app.start();
  {
    const auto rounds = or_exit([&](const std::stop_token& stop) { features.run(stop); });
    std::jthread producer;
    if (const auto rate = app.settings().find("soak.rate"))
      producer = or_exit([&app, &sent, rate = std::stoul(*rate)](const std::stop_token& stop) {
        produce(app, rate, sent, stop);
      });
    for (std::string line; std::getline(std::cin, line); answer())
      if (line == "stop sending")
        producer = {};
  }
  app.stop();
}

} // namespace

} // namespace bench

int main(int argc, char** argv) try {
  mailroom::app app{argc, argv};
  bench::soak(app);
  return 0;
} catch (const std::exception& failure) {
  std::cerr << "soak: " << failure.what() << '\n';
  return 1;
}
