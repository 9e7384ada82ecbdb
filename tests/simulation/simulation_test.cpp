#include "schedules.hpp"

#include <catch2/catch.hpp>

#include <cstdlib>
#include <iostream>
#include <map>

namespace {

using namespace simulation;

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
constexpr std::uint64_t usual_seeds = 1000;
#else
constexpr std::uint64_t usual_seeds = 150;
#endif

/// SIMULATION_SEEDS is FIRST-LAST, or one seed, whose trace is then printed.
void explore(const schedule& play) {
  std::uint64_t first = 1;
  std::uint64_t last = usual_seeds;
  if (const auto* const text = std::getenv("SIMULATION_SEEDS")) {
    const std::string range{text};
    first = std::stoull(range);
    last = std::stoull(range.substr(range.find('-') + 1));
  }
  REQUIRE(first <= last);
  laboratory lab;
  if (first == last)
    std::cout << lab.run(play, first, true).trace;

  int failures = 0;
  for (auto seed = first; seed <= last && failures < 10; ++seed) {
    const auto violation = lab.run(play, seed, false).violation;
    if (violation.empty())
      continue;
    if (failures++ == 0 && first < last)
      std::cout << lab.run(play, seed, true).trace;
    FAIL_CHECK("SIMULATION_SEEDS=" << seed << ": " << violation);
  }
}

} // namespace

TEST_CASE("delivery rules hold in every schedule") {
  explore(delivery_schedule);
}

TEST_CASE("supervision rules hold in every schedule") {
  explore(supervision_schedule);
}

TEST_CASE("a seed gives the same trace, whatever ran before it") {
  const auto play = GENERATE(schedule{delivery_schedule}, schedule{supervision_schedule});
  constexpr std::uint64_t seeds = 25;
  std::map<std::uint64_t, std::string> traces;
  {
    laboratory lab;
    for (std::uint64_t seed = 1; seed <= seeds; ++seed)
      traces[seed] = lab.run(play, seed, true).trace;
  }
  laboratory other;
  for (auto seed = seeds; seed >= 1; --seed) {
    CHECK(other.run(play, seed, true).trace == traces[seed]);
    CHECK(traces[seed] != traces[seed - 1]);
  }
}
