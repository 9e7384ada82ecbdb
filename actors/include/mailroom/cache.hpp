#pragma once

#include <mailroom/codec.hpp>
#include <mailroom/duration.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace mailroom {

namespace detail {

class cache_core;

/// A cache of bytes.
class byte_cache {
public:
  /// False for bytes that do not decode.
  using reader = std::function<bool(std::string_view)>;
  using loader = std::function<std::optional<std::string>()>;

  explicit byte_cache(std::shared_ptr<cache_core> core) : core_{std::move(core)} {}

  /// Gives `read` the value, unless there is none or this thread's `load` has made it.
  void get(std::string_view key, const reader& read, const loader& load) const;
  void put(std::string_view key, std::optional<std::string> value,
           std::optional<duration> ttl) const;
  void clear() const;

private:
  std::shared_ptr<cache_core> core_;
};

template <class Part>
concept key_part = std::is_convertible_v<const Part&, std::string_view> || encodable<Part>;

/// A lone text or number is its own key. In a list, a text follows its length.
template <class... Parts>
std::string key_of(const Parts&... parts) {
  static_assert((... && key_part<Parts>),
                "mailroom cannot make a cache key of this argument: use a string or a number, "
                "or describe its type with BOOST_DESCRIBE_STRUCT");
  std::string key;
  [[maybe_unused]] const auto add = [&key]<class Part>(const Part& part) {
    if (!key.empty())
      key += ',';
    if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
      const std::string_view text = part;
      if (sizeof...(Parts) > 1)
        key.append(std::to_string(text.size())).push_back(':');
      key += text;
    } else if constexpr (encodable<Part>) {
      encode_into(key, part, default_json_depth);
    }
  };
  (add(parts), ...);
  return key;
}

template <class T>
std::string encoded(const T& value, std::size_t max_depth) {
  static_assert(encodable<T> && decodable<T>,
                "mailroom cannot share this type: describe it with BOOST_DESCRIBE_STRUCT, or "
                "specialise mailroom::codec<T>");
  std::string bytes;
  encode_into(bytes, value, max_depth);
  return bytes;
}

} // namespace detail

/// Values that replicas share, with a copy of the recent ones in this process. For any thread. A
/// key is a string, a number or a described struct.
template <class T>
class cache {
public:
  cache(detail::byte_cache bytes, std::size_t max_depth)
      : bytes_{std::move(bytes)}, max_depth_{max_depth} {}

  /// Throws `unavailable` in an outage, as do `put`, `evict` and `clear`.
  template <class Key>
  std::optional<T> find(const Key& key) const {
    return fetch(detail::key_of(key), {});
  }

  /// On a miss one caller, of all replicas, runs `load`, and the others wait for it. It returns a
  /// T, or a std::optional<T> that is not kept if it is empty. In an outage it simply runs.
  template <class Key, class Load>
  auto get(const Key& key, Load&& load) const {
    return get_or_load(detail::key_of(key), load);
  }

  template <class Key>
  void put(const Key& key, const T& value, std::optional<duration> ttl = {}) const {
    bytes_.put(detail::key_of(key), detail::encoded(value, max_depth_), ttl);
  }

  /// Takes the key, or the arguments of a wrapped function.
  template <class... Parts>
  void evict(const Parts&... key) const {
    bytes_.put(detail::key_of(key...), std::nullopt, {});
  }

  void clear() const { bytes_.clear(); }

  /// The same function, with its results cached under its arguments.
  template <class Function>
  auto wrap(Function function) const {
    constexpr bool has_signature = requires { std::function{function}; };
    static_assert(has_signature, "a cached function must name the types of its parameters");
    if constexpr (has_signature)
      return wrapped(std::function{std::move(function)});
  }

private:
  template <class Result, class... Arguments>
  auto wrapped(std::function<Result(Arguments...)> function) const {
    return [self = *this, function = std::move(function)](Arguments... arguments) {
      return self.get_or_load(detail::key_of(arguments...),
                              [&] { return function(std::forward<Arguments>(arguments)...); });
    };
  }

  template <class Load>
  auto get_or_load(const std::string& key, Load&& load) const {
    using result = std::invoke_result_t<Load&>;
    static_assert(std::is_convertible_v<result, std::optional<T>>,
                  "a cache's loader must return its type, or a std::optional of that");
    auto found = fetch(key, std::ref(load));
    if constexpr (std::is_convertible_v<result, T>) {
      // It may have waited for another caller's load, which came back empty.
      return found ? T(std::move(*found)) : T(load());
    } else {
      return found;
    }
  }

  std::optional<T> fetch(const std::string& key,
                         const std::function<std::optional<T>()>& load) const {
    std::optional<T> value;
    const auto read = [&](std::string_view bytes) {
      try {
        value = detail::decode<T>(bytes, max_depth_);
      } catch (const std::exception&) {
        value.reset();
      }
      return value.has_value();
    };
    const auto make = [&]() -> std::optional<std::string> {
      value = load();
      return value ? std::optional{detail::encoded(*value, max_depth_)} : std::nullopt;
    };
    bytes_.get(key, read, load ? detail::byte_cache::loader{std::ref(make)} : nullptr);
    return value;
  }

  detail::byte_cache bytes_;
  std::size_t max_depth_;
};

} // namespace mailroom
