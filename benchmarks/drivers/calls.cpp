// The driver for the calls that wait for an answer: limit checks, cache hits and requests.

#include "workload.hpp"

#include <algorithm>

namespace bench {

namespace {

using clock = std::chrono::steady_clock;

constexpr std::size_t key_count = 1000;

order order_of(std::size_t number) {
  constexpr std::string_view with_no_note = R"({"id":1000000000,"note":""})";
  return {first_id + number, std::string(payload_size - with_no_note.size(), 'x')};
}

/// Makes all the calls twice, and times the second.
result warmed(std::size_t count, std::size_t threads,
              const std::function<void(std::size_t)>& call) {
  from_threads(count, threads, call);
  return timed([&] { from_threads(count, threads, call); });
}

mailroom::rate_limiter limiter_of(mailroom::app& app, std::string rate) {
  // The peers wait for a slow answer too, and have nothing to fall back on.
  return app.rate_limiter(
      "bench", {.rate = std::move(rate), .outage = mailroom::on_outage::deny, .timeout = 10s});
}

std::int64_t remaining_after(const mailroom::rate_limiter& limiter, std::size_t key,
                             std::int64_t cost) {
  const auto decision = limiter.check(std::to_string(key), cost);
  if (decision.degraded)
    throw std::runtime_error{"a check was decided without the store"};
  if (!decision)
    throw std::runtime_error{"a check was denied"};
  return decision.remaining;
}

result limit(const request& asked, std::size_t threads) {
  constexpr std::int64_t allowed = 10'000;
  const auto rate = fmt::format("{}/1h", allowed);
  mailroom::app app{settings_of(asked)};
  mailroom::app witness{settings_of(asked)};
  const auto limiter = limiter_of(app, rate);
  auto measured = warmed(asked.count, threads, [&](std::size_t number) {
    remaining_after(limiter, number % key_count, 1);
  });
  const auto stored = limiter_of(witness, rate);
  std::size_t counted = 0;
  for (std::size_t key = 0; key < key_count; ++key)
    counted += allowed - remaining_after(stored, key, 0);
  expect_count("checks that another app finds in the store", counted, 2 * asked.count);
  return measured;
}

/// The window is short, so that the warm-up fills it: the timed checks also expire old uses.
result limit_of_size(const request& asked, std::size_t size) {
  mailroom::app app{settings_of(asked)};
  const auto limiter = limiter_of(app, fmt::format("{}/500ms", size));
  // With fewer keys, a small limit would deny checks, which is less work.
  const auto keys = std::max(key_count, 2 * asked.count / size);
  return warmed(asked.count, 64,
                [&](std::size_t number) { remaining_after(limiter, number % keys, 1); });
}

result hit_cache(const request& asked, std::size_t threads) {
  mailroom::app app{settings_of(asked)};
  const auto orders = app.cache<order>("bench");
  for (std::size_t key = 0; key < key_count; ++key)
    orders.put(key, order_of(key));
  return warmed(asked.count, threads, [&](std::size_t number) {
    const auto key = number % key_count;
    const auto found = orders.get(key, []() -> order { throw std::runtime_error{"a miss"}; });
    expect_count("the cached id", found.id, first_id + key);
  });
}

result ask(const request& asked, std::size_t threads) {
  mailroom::app app{settings_of(asked)};
  app.listen(destination, [](const order& got) { return got; });
  app.start();
  std::vector<double> delays(asked.count);
  auto measured = warmed(asked.count, threads, [&](std::size_t number) {
    const auto start = clock::now();
    const auto reply = app.request<order>(destination, order_of(number));
    delays[number] = std::chrono::duration<double, std::milli>{clock::now() - start}.count();
    expect_count("the reply's id", reply.id, first_id + number);
  });
  measured.delays_ms = std::move(delays);
  return measured;
}

} // namespace

} // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  const auto with = [](result (*step)(const request&, std::size_t), std::size_t argument) {
    return [=](const request& asked) { return step(asked, argument); };
  };
  const step_table steps{
      {"limit-1", with(limit, 1)},
      {"limit-64", with(limit, 64)},
      {"limit-small", with(limit_of_size, 10)},
      {"limit-huge", with(limit_of_size, 1'000'000'000)},
      {"cache-1", with(hit_cache, 1)},
      {"cache-64", with(hit_cache, 64)},
      {"request-1", with(ask, 1)},
      {"request-64", with(ask, 64)},
  };
  return run_driver(argc, argv, steps, MAILROOM_BENCH_VERSION);
}
