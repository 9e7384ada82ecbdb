#pragma once

#include <mailroom/fleet.hpp>

#include <map>
#include <mutex>

namespace mailroom::detail {

/// A program may make up names without end, so past this many they are counted under one.
inline constexpr std::size_t most_names_counted = 1000;
inline constexpr std::string_view other_names = "(other)";

/// What became of an app's sends, counted a publication at a time. Any thread may use it.
class send_tally {
public:
  /// Passes over replies and dead letters, which are not the program's own sends.
  void count(std::string_view destination, std::size_t tried, std::size_t failed);
  std::vector<sender_report> report();

private:
  std::mutex mutex_;
  std::map<std::string, sender_report, std::less<>> counts_;
};

} // namespace mailroom::detail
