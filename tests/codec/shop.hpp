#pragma once

#include <mailroom/codec.hpp>

#include <catch2/catch.hpp>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shop {

enum class status { placed = 3, paid = 7 };
BOOST_DESCRIBE_ENUM(status, placed, paid)

struct item {
  std::string sku;
  double price = 0;
  bool operator==(const item&) const = default;
};
BOOST_DESCRIBE_STRUCT(item, (), (sku, price))

struct record {
  std::int64_t id = 0;
  bool operator==(const record&) const = default;
};
BOOST_DESCRIBE_STRUCT(record, (), (id))

struct order : record {
  status state = status::placed;
  std::vector<item> items;
  std::optional<std::string> note;
  std::optional<std::map<std::string, std::vector<int>>> shelves;
  bool operator==(const order&) const = default;
};
BOOST_DESCRIBE_STRUCT(order, (record), (state, items, note, shelves))

struct category {
  std::vector<category> children;
  bool operator==(const category&) const = default;
};
BOOST_DESCRIBE_STRUCT(category, (), (children))

} // namespace shop

template <class T>
std::string encode(const T& value) {
  return mailroom::codec<T>::encode(value);
}

template <class T>
T decode(std::string_view payload) {
  return mailroom::codec<T>::decode(payload);
}

template <class T>
std::string encode_error(const T& value) {
  try {
    return "encoded as " + encode(value);
  } catch (const mailroom::usage_error& refusal) {
    return refusal.what();
  }
}

template <class T>
std::string decode_error(std::string_view payload) {
  try {
    decode<T>(payload);
    return "decoded";
  } catch (const mailroom::error& refusal) {
    // A bad payload is its sender's mistake, not wrong usage by the receiver.
    CHECK(dynamic_cast<const mailroom::usage_error*>(&refusal) == nullptr);
    return refusal.what();
  }
}
