// The two processes of the soak. Each answers a line of input with the number of messages that it
// has sent, or has handled at least once. At the end of its input it stops, and answers once more.

#include "harness.hpp"

#include <mailroom/mailroom.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>
#include <iostream>
#include <stdexcept>

namespace bench {

namespace {

constexpr std::string_view destination = "bench";
constexpr std::string_view group = "bench";
// Flat out, this holds the producer to the consumer's rate.
constexpr std::string_view max_backlog = "1000000";

void answer_until_closed(const std::atomic<std::size_t>& count) {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << count << '\n' << std::flush;
}

/// A rate of 0 is flat out. Any other is sent in a hundred bulks a second, if they can hold it.
std::size_t produce(mailroom::app& app, std::size_t rate) {
  app.declare(destination, {.group = std::string{group}});
  std::atomic<std::size_t> sent = 0;
  const auto answering = std::async(std::launch::async, answer_until_closed, std::cref(sent));
  std::vector<std::string> bulk(rate == 0 ? bulk_size
                                          : std::clamp<std::size_t>(rate / 100, 1, bulk_size));
  const auto start = std::chrono::steady_clock::now();
  const std::chrono::duration<double> pace{rate == 0 ? 0 : 1 / static_cast<double>(rate)};
  try {
    while (answering.wait_until(start + pace * sent.load()) == std::future_status::timeout) {
      std::ranges::generate(bulk, [number = sent.load()]() mutable { return payload(number++); });
      app.send_batch(destination, bulk);
      sent += bulk.size();
    }
  } catch (const std::exception& failure) {
    // Unwinding would wait for the input to end, and go on answering until then.
    std::cerr << failure.what() << '\n';
    std::_Exit(1);
  }
  return sent;
}

std::size_t consume(mailroom::app& app) {
  std::vector<bool> seen;
  std::atomic<std::size_t> distinct = 0;
  app.listen(destination, {.group = std::string{group}}, [&](std::string_view got) {
    const auto number = number_of(got);
    if (number >= seen.size())
      seen.resize(number + bulk_size);
    if (!seen[number])
      ++distinct;
    seen[number] = true;
  });
  app.start();
  answer_until_closed(distinct);
  app.stop();
  return distinct;
}

} // namespace

} // namespace bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  const bool produces = words.size() == 3 && words[0] == "produce";
  if (!produces && (words.size() != 2 || words[0] != "consume"))
    throw std::runtime_error{"usage: bench_soak produce URL RATE | consume URL"};
  mailroom::app app{
      mailroom::settings{{"mailroom.messaging.url", words[1]},
                         {"mailroom.messaging.max-backlog", std::string{bench::max_backlog}}}};
  std::cout << (produces ? bench::produce(app, std::stoul(words[2])) : bench::consume(app)) << '\n';
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
