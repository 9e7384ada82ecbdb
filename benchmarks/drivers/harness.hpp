#pragma once

// What the C++ drivers share: the protocol of benchmarks/README.md, payloads and measuring.

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

inline constexpr std::size_t bulk_size = 1000;
inline constexpr std::size_t payload_size = 200;
// Ids start here so that all have ten digits, and all payloads one size.
inline constexpr std::size_t first_id = 1'000'000'000;

struct request {
  std::string url;
  std::size_t count = 0;
  std::string variant;
};

struct result {
  double seconds = 0;
  double cpu_seconds = 0;
  std::vector<double> delays_ms{};
};

using step_table = std::map<std::string, std::function<result(const request&)>>;

/// Runs the step that the command line names and prints its result. Returns the exit status.
int run_driver(int argc, const char* const* argv, const step_table& steps,
               std::string_view version);

result timed(const std::function<void()>& work);

/// Calls `work(first, end)` for each run of at most `size` numbers below `count`.
void in_parts(std::size_t count, std::size_t size,
              const std::function<void(std::size_t, std::size_t)>& work);

std::string payload(std::size_t number, std::size_t size = payload_size);
/// Undoes payload() without the cost of parsing JSON.
std::size_t number_of(std::string_view payload);

void expect_count(std::string_view what, std::size_t found, std::size_t expected);

/// Records which messages were handled. Threads may mark different numbers at once.
class tally {
public:
  explicit tally(std::size_t count) : seen_(count) {}

  void mark(std::size_t number) { seen_.at(number) = 1; }
  bool has(std::size_t number) const { return seen_.at(number) != 0; }
  void expect_all() const;

private:
  std::vector<char> seen_;
};

} // namespace bench
