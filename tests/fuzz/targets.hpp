#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mailroom::test {

/// A parser under test. It must take any bytes: a throw that gets out of `run` is a fault.
struct fuzz_target {
  std::string_view name;
  void (*run)(std::string_view input);
  std::vector<std::string> seeds; // With each input that has ever shown a fault.
};

const std::vector<fuzz_target>& fuzz_targets();

} // namespace mailroom::test
