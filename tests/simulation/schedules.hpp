#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace simulation {

class world;
struct machine_pool;

/// Draws everything from the world's seed, and tells the world of each rule that is broken.
using schedule = std::function<void(world&)>;

/// Processes that share groups, under faults and then healed.
void delivery_schedule(world& sim);
/// A tree of supervisors whose children crash.
void supervision_schedule(world& sim);

struct result {
  std::string violation; // The first one, or empty.
  std::string trace;
};

/// Runs schedules, one at a time in a process, since each stops its clocks.
class laboratory {
public:
  laboratory();
  ~laboratory();

  /// A trace slows a schedule down, and changes nothing in it.
  result run(const schedule& play, std::uint64_t seed, bool traced);

private:
  std::unique_ptr<machine_pool> machines_;
};

} // namespace simulation
