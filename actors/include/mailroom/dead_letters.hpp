#pragma once

#include <mailroom/message.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom {

namespace detail {
class runtime;
}

inline constexpr std::string_view error_header = "mailroom-error";
inline constexpr std::string_view origin_header = "mailroom-origin";
inline constexpr std::string_view group_header = "mailroom-group";

/// An empty member matches every dead letter.
struct dead_letter_filter {
  std::string group{};
  std::string id{};
  std::function<bool(const message&)> only{}; // Sees each as `for_each` would show it.
};

/// The dead letters of one destination. Each call works through those present when it began,
/// oldest first and in bounded memory.
class dead_letters {
public:
  /// Hears the count so far.
  using progress = std::function<void(std::size_t)>;

  dead_letters(std::shared_ptr<detail::runtime> runtime, std::string origin);

  void for_each(const dead_letter_filter& filter,
                const std::function<void(const message&)>& visit) const;
  std::vector<message> list(const dead_letter_filter& filter = {}) const;

  /// Sends each back to the group that failed it, with fresh attempts. Returns how many. Any
  /// whose group has been forgotten stay, and are reported by a throw at the end.
  std::size_t replay(const dead_letter_filter& filter = {}, const progress& report = {}) const;
  std::size_t purge(const dead_letter_filter& filter = {}, const progress& report = {}) const;

private:
  template <class Visit>
  void for_each_page(const dead_letter_filter& filter, Visit visit) const;

  std::shared_ptr<detail::runtime> runtime_;
  std::string origin_;
  std::string destination_;
};

} // namespace mailroom
