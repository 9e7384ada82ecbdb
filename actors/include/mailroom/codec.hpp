#pragma once

#include "mailroom/detail/json_read.hpp"
#include "mailroom/detail/json_write.hpp"
#include "mailroom/error.hpp"

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace mailroom {

namespace detail {

inline constexpr std::size_t default_json_depth = 128;

template <class T>
struct json_codec {};

template <class T>
  requires(has_json_form<T>())
struct json_codec<T> {
  static std::string encode(const T& value) {
    std::string out;
    append_json(out, value, default_json_depth);
    return out;
  }

  static T decode(std::string_view payload)
    requires std::default_initializable<T>
  {
    return from_json<T>(payload, default_json_depth);
  }
};

} // namespace detail

/// Turns a T into a payload and back, with `static std::string encode(const T&)` and
/// `static T decode(std::string_view)`.
///
/// The default is JSON. It serves bool, integers, float, double, std::string, enums with
/// BOOST_DESCRIBE_ENUM, structs with BOOST_DESCRIBE_STRUCT, and optionals, sequences, sets and
/// string-keyed maps of those. Decoding ignores unknown fields and needs every member that is not
/// a std::optional; it throws `error`. Encoding throws `usage_error`.
///
/// Specialise it, with one function or both, for another format. A specialisation shapes whole
/// payloads, not a T that sits inside a JSON one.
template <class T>
struct codec : detail::json_codec<T> {
  using default_for = T;
};

template <class T>
concept encodable = requires(const std::remove_cvref_t<T>& value) {
  { codec<std::remove_cvref_t<T>>::encode(value) } -> std::convertible_to<std::string>;
};

template <class T>
concept decodable = requires(std::string_view payload) {
  { codec<std::remove_cvref_t<T>>::decode(payload) } -> std::same_as<std::remove_cvref_t<T>>;
};

namespace detail {

template <class T>
concept uses_json = std::same_as<typename codec<T>::default_for, T>;

/// Appends the payload for `value`. If it throws, `out` holds what it held before.
template <encodable T>
void encode_into(std::string& out, const T& value, std::size_t max_depth) {
  if constexpr (uses_json<T>)
    append_json(out, value, max_depth);
  else
    out += codec<T>::encode(value);
}

/// The result points into `value` or `scratch`.
template <class T>
std::string_view payload_of(const T& value, std::string& scratch, std::size_t max_depth) {
  if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::span<const std::byte>>) {
    const std::span<const std::byte> bytes = value;
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  } else {
    static_assert(encodable<T>, "mailroom cannot send this type: describe it with "
                                "BOOST_DESCRIBE_STRUCT, or specialise mailroom::codec<T>");
    scratch.clear();
    if constexpr (encodable<T>)
      encode_into(scratch, value, max_depth);
    return scratch;
  }
}

template <decodable T>
T decode(std::string_view payload, std::size_t max_depth) {
  if constexpr (uses_json<T>)
    return from_json<T>(payload, max_depth);
  else
    return codec<T>::decode(payload);
}

} // namespace detail

} // namespace mailroom
