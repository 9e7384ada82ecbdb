#pragma once

#include <mailroom/cache.hpp>

#include <cstdint>

namespace mailroom {

template <class T>
struct versioned {
  std::optional<T> value{};
  std::int64_t version = 0; // 0 until the first write.
};

namespace detail {

class mirror_core;

class byte_mirror {
public:
  explicit byte_mirror(std::shared_ptr<mirror_core> core) : core_{std::move(core)} {}

  versioned<std::string> get() const;
  bool compare_and_set(std::int64_t version, const std::string& value) const;

private:
  std::shared_ptr<mirror_core> core_;
};

} // namespace detail

/// One shared value, of which every replica has a copy. For any thread.
template <class T>
class mirror {
public:
  mirror(detail::byte_mirror bytes, std::size_t max_depth)
      : bytes_{std::move(bytes)}, max_depth_{max_depth} {}

  /// The copy, with no round trip. Throws `unavailable` until the store has answered once, and
  /// `error` for a value that is not a T.
  versioned<T> get() const {
    const auto copy = bytes_.get();
    return {copy.value ? std::optional<T>{detail::decode<T>(*copy.value, max_depth_)}
                       : std::nullopt,
            copy.version};
  }

  /// False if another write came first, which `get` then shows. Throws `unavailable` in an outage.
  bool compare_and_set(std::int64_t version, const T& value) const {
    return bytes_.compare_and_set(version, detail::encoded(value, max_depth_));
  }

  /// Writes what `change(const std::optional<T>&)` returns, and repeats that until no other write
  /// comes between.
  template <class Change>
  versioned<T> update(Change change) const {
    for (;;) {
      const auto current = get();
      T next = change(current.value);
      if (compare_and_set(current.version, next))
        return {std::move(next), current.version + 1};
    }
  }

private:
  detail::byte_mirror bytes_;
  std::size_t max_depth_;
};

} // namespace mailroom
