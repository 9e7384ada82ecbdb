// A quick, blind pass over every target. scripts/fuzz is the thorough one.

#include "fuzz/targets.hpp"

#include <catch2/catch.hpp>

#include <random>

namespace mailroom::test {
namespace {

std::string mutated(std::string text, std::mt19937& random) {
  for (auto edits = 1 + random() % 3; edits > 0; --edits) {
    const auto place = random() % (text.size() + 1);
    const auto length = random() % 8;
    switch (random() % 4) {
    case 0:
      text.erase(place, length);
      break;
    case 1:
      text.replace(place, 1, 1, static_cast<char>(random()));
      break;
    case 2:
      text.insert(place, text.substr(random() % (text.size() + 1), length));
      break;
    default:
      text.insert(place, length * 3, '9');
    }
  }
  return text;
}

TEST_CASE("every parser takes its seeds, and seeded mutations of them") {
  for (const auto& target : fuzz_targets()) {
    std::mt19937 random{1};
    for (std::size_t round = 0; round < 80; ++round) {
      const auto& seed = target.seeds[round % target.seeds.size()];
      const auto input = round < target.seeds.size() ? seed : mutated(seed, random);
      CAPTURE(target.name, input);
      // With no slack after it, so that a sanitizer sees a read past the end.
      const std::vector<char> exact(input.begin(), input.end());
      CHECK_NOTHROW(target.run({exact.data(), exact.size()}));
    }
  }
}

} // namespace
} // namespace mailroom::test
