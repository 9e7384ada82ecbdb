#include "harness.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <future>
#include <stdexcept>

namespace bench {

namespace {

constexpr std::string_view before_id = R"({"id":)";
constexpr std::string_view after_id = R"(,"note":")";
constexpr std::string_view ending = R"("})";
constexpr std::size_t id_digits = 10;

// Not ru_maxrss, which a process inherits across exec.
std::size_t peak_rss() {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word;) {
    if (std::size_t kib = 0; word == "VmHWM:" && status >> kib)
      return kib * 1024;
  }
  throw std::runtime_error{"/proc/self/status has no VmHWM"};
}

std::string percentile_fields(std::vector<double> delays) {
  if (delays.empty())
    return {};
  std::ranges::sort(delays);
  return fmt::format(R"("p50_ms":{},"p99_ms":{},)", delays[delays.size() / 2],
                     delays[delays.size() * 99 / 100]);
}

} // namespace

int run_driver(int argc, const char* const* argv, const step_table& steps,
               std::string_view version) try {
  if (argc < 4 || argc > 5)
    throw std::runtime_error{fmt::format("usage: {} STEP URL COUNT [VARIANT]", argv[0])};
  const auto step = steps.find(argv[1]);
  if (step == steps.end())
    throw std::runtime_error{fmt::format("unknown step '{}'", argv[1])};
  const request asked{argv[2], std::stoul(argv[3]), argc == 5 ? argv[4] : ""};
  const auto measured = step->second(asked);
  fmt::print(R"({{"messages":{},"seconds":{},"cpu_seconds":{},"peak_rss_bytes":{},{})"
             R"("version":"{}, {}"}})"
             "\n",
             asked.count, measured.seconds, measured.cpu_seconds, peak_rss(),
             percentile_fields(measured.delays_ms), version, MAILROOM_BENCH_COMPILER);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}

result timed(const std::function<void()>& work) {
  const auto cpu = std::clock();
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {elapsed.count(), static_cast<double>(std::clock() - cpu) / CLOCKS_PER_SEC};
}

void in_parts(std::size_t count, std::size_t size,
              const std::function<void(std::size_t, std::size_t)>& work) {
  for (std::size_t first = 0; first < count; first += size)
    work(first, std::min(first + size, count));
}

void from_threads(std::size_t count, std::size_t threads,
                  const std::function<void(std::size_t)>& work) {
  std::vector<std::future<void>> running(threads);
  for (std::size_t first = 0; first < threads; ++first) {
    running[first] = std::async(std::launch::async, [&, first] {
      for (auto number = first; number < count; number += threads)
        work(number);
    });
  }
  for (auto& thread : running)
    thread.get();
}

std::string payload(std::size_t number, std::size_t size) {
  std::string text(size, 'x');
  char* id = std::ranges::copy(before_id, text.data()).out;
  std::ranges::copy(after_id, std::to_chars(id, id + id_digits, first_id + number).ptr);
  std::ranges::copy_backward(ending, text.end());
  return text;
}

std::size_t number_of(std::string_view payload) {
  const auto digits = payload.substr(before_id.size(), id_digits);
  std::size_t id = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), id);
  return id - first_id;
}

void expect_count(std::string_view what, std::size_t found, std::size_t expected) {
  if (found != expected)
    throw std::runtime_error{fmt::format("{}: {}, not {}", what, found, expected)};
}

void tally::expect_all() const {
  expect_count("messages handled", std::ranges::count(seen_, 1), seen_.size());
}

} // namespace bench
