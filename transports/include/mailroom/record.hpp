#pragma once

#include <mailroom/clock.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mailroom {

using header_map = std::map<std::string, std::string, std::less<>>;
using header_visitor = std::function<void(std::string_view name, std::string_view value)>;

/// The parts of a message, for building one.
struct message_parts {
  std::string_view id{};
  std::string_view key{};
  std::string_view payload{};
  const header_map* headers = nullptr;
  int priority = 0;
  std::optional<timestamp> due_at{};
  std::optional<timestamp> expires_at{};
  std::string_view only_group{};
};

/// A view of one message in its packed form, which is the same in memory and in a database.
class record {
public:
  /// Cuts a record off the front of bytes that came from outside. Empty if they are damaged.
  static std::optional<record> take(std::string_view& bytes);

  std::string_view id() const { return field(tag::id); }
  /// Empty for a message with no key.
  std::string_view key() const { return field(tag::key); }
  std::string_view payload() const { return {start_ + prefix + size_at(0), size_at(4)}; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span{payload()}); }
  std::optional<std::string_view> header(std::string_view name) const;
  header_map headers() const;
  void for_each_header(const header_visitor& visit) const;

  /// From 0 to 9; the higher goes first.
  int priority() const;
  std::optional<timestamp> due_at() const { return time(tag::due_at); }
  std::optional<timestamp> expires_at() const { return time(tag::expires_at); }
  /// Set on a replay, which reaches only the group that failed.
  std::string_view only_group() const { return field(tag::only_group); }

  bool is_for(std::string_view group) const;
  /// True unless the message simply goes to every group, in its turn.
  bool is_special() const;

  std::string_view packed() const { return {start_, prefix + size_at(0) + size_at(4)}; }

private:
  friend class message_builder;

  // Stored numbers: never reuse one.
  enum class tag : char { id = 1, key, headers, expires_at, priority, due_at, only_group };
  static constexpr std::size_t prefix = 8;

  explicit record(const char* start) : start_{start} {}

  std::size_t size_at(std::size_t offset) const {
    std::uint32_t size = 0;
    std::memcpy(&size, start_ + offset, sizeof size);
    return size;
  }

  template <class Match>
  std::string_view first_field(Match match) const;
  std::string_view field(tag wanted) const;
  std::optional<timestamp> time(tag wanted) const;
  static void pack_fields(std::string& out, const message_parts& parts);

  const char* start_;
};

} // namespace mailroom
