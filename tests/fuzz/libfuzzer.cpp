// What scripts/fuzz runs. FUZZ_TARGET names the target; without it, the targets are listed.

#include "fuzz/targets.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

namespace {

using namespace mailroom::test;

const fuzz_target* chosen = nullptr;

} // namespace

/// Leaves the target's seeds in the folder `corpus`.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* const name = std::getenv("FUZZ_TARGET");
  const auto& all = fuzz_targets();
  const auto found = std::ranges::find(all, name != nullptr ? name : "", &fuzz_target::name);
  if (found == all.end()) {
    for (const auto& target : all)
      std::cout << target.name << '\n';
    std::exit(name != nullptr ? 2 : 0);
  }
  chosen = &*found;
  for (int number = 0; const auto& seed : chosen->seeds)
    std::ofstream{"corpus/seed-" + std::to_string(++number), std::ios::binary} << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
