#pragma once

#include <mailroom/transport.hpp>

#include <array>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

namespace mailroom::sqlite {

/// Wakes listeners in every process that uses a database: counters in a small mapped file beside
/// it, and a futex to sleep on. It carries no data, so polling covers any ring that is missed.
class doorbell {
public:
  doorbell(const std::string& database_path, transports::waker wake);
  ~doorbell();
  doorbell(const doorbell&) = delete;
  doorbell& operator=(const doorbell&) = delete;

  void ring(std::span<const std::string> destinations);
  /// Calls the waker once, at the destination's next ring.
  void watch(const std::string& destination);

private:
  struct counters {
    std::uint32_t any;
    std::array<std::uint32_t, 1023> by_destination;
  };

  std::uint32_t& counter_of(std::string_view destination) const;
  void listen(const std::stop_token& stop);
  void wake_sleepers() const;

  counters* shared_;
  transports::waker wake_;
  std::mutex mutex_;
  std::condition_variable_any watching_;
  struct watched {
    std::uint32_t* counter;
    std::uint32_t seen;
  };
  std::map<std::string, watched> watched_;
  std::jthread thread_;
};

} // namespace mailroom::sqlite
