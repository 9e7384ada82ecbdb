#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace mailroom::redis {

/// A view of one answer. What it refers to belongs to the `replies` that it came in.
struct reply {
  enum class kind : char { nil, text, number, list, error };

  kind is = kind::nil;
  std::int64_t number = 0;
  std::string_view text{};
  std::span<reply> items{};

  bool is_nil() const { return is == kind::nil; }
  bool failed() const { return is == kind::error; }
  /// The first word of an error, such as `MOVED`. Empty for any other reply.
  std::string_view code() const;
  /// Throws needs_repair if there is no such item.
  const reply& operator[](std::size_t index) const;
};

using reply_memory = std::pmr::monotonic_buffer_resource;

struct replies {
  std::vector<reply> each;
  std::vector<std::shared_ptr<reply_memory>> memory;
};

/// Whether an error ends without anyone's help.
bool is_passing(const reply& error);
/// Whether an error comes of what some key holds.
bool is_damage(const reply& error);
/// The cause and the way out. `server` says who answered.
std::string explain(const reply& error, std::string_view server);
/// Throws `unavailable` or `needs_repair` for an error, and otherwise returns its argument.
const reply& checked(const reply& answer, std::string_view server);

} // namespace mailroom::redis
