#pragma once

// From the bytes of a payload to the value that a handler takes.

#include <mailroom/codec.hpp>
#include <mailroom/delivery.hpp>
#include <mailroom/message.hpp>

#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace mailroom::detail {

/// Throws reject for a payload that does not decode.
template <class T>
decltype(auto) value_of(const message& received, std::size_t max_depth) {
  if constexpr (std::same_as<T, message>) {
    return (received);
  } else if constexpr (std::same_as<T, std::string_view> || std::same_as<T, std::string>) {
    return T{received.payload()};
  } else if constexpr (std::same_as<T, std::span<const std::byte>> ||
                       std::same_as<T, std::vector<std::byte>>) {
    return T(received.bytes().begin(), received.bytes().end());
  } else {
    static_assert(decodable<T>, "mailroom cannot hand this type to a handler: describe it with "
                                "BOOST_DESCRIBE_STRUCT, or specialise mailroom::codec<T>");
    try {
      return T(decode<T>(received.payload(), max_depth));
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& cause) {
      throw reject{std::string{"the payload does not decode: "} + cause.what()};
    }
  }
}

} // namespace mailroom::detail
