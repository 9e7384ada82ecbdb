#pragma once

#include <boost/describe/enumerators.hpp>
#include <boost/describe/members.hpp>

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace mailroom::detail {

template <class T, class... Choices>
concept one_of = (std::same_as<T, Choices> || ...);

/// Character types are left out: nothing tells whether one holds text or a number.
template <class T>
concept json_integer = one_of<T, signed char, short, int, long, long long, unsigned char,
                              unsigned short, unsigned, unsigned long, unsigned long long>;

template <class T>
using widest_integer = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;

template <class T>
concept json_enum = boost::describe::has_describe_enumerators<T>::value;

template <class T>
concept json_struct = std::is_class_v<T> && boost::describe::has_describe_members<T>::value;

template <class T>
concept json_optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept json_fixed_array =
    std::same_as<T, std::array<typename T::value_type, std::tuple_size<T>::value>>;

template <class T>
concept json_map = std::same_as<typename T::key_type, std::string> &&
                   requires(T map, std::string key) { map.try_emplace(key); };

template <class T>
concept json_linked_list = requires(T list) { list.before_begin(); };

/// A sequence or a set.
template <class T>
concept json_collection = json_linked_list<T> || requires(T all, typename T::value_type one) {
  all.clear();
  all.insert(all.end(), std::move(one));
};

/// Stops at a struct, which may contain itself; its members are checked by `json_member`.
template <class T>
consteval bool has_json_form() {
  if constexpr (one_of<T, bool, float, double, std::string> || json_integer<T> || json_enum<T> ||
                json_struct<T>)
    return true;
  else if constexpr (json_optional<T>) // One null cannot stand for two levels of emptiness.
    return !json_optional<typename T::value_type> && has_json_form<typename T::value_type>();
  else if constexpr (json_map<T>)
    return has_json_form<typename T::mapped_type>();
  else if constexpr (json_fixed_array<T> || json_collection<T>)
    return has_json_form<typename T::value_type>();
  else
    return false;
}

/// Gives a member that cannot be JSON one readable compile error, which shows its type.
template <class Member>
consteval bool json_member() {
  static_assert(has_json_form<Member>(),
                "mailroom: a member of this described struct has no JSON form. Add "
                "BOOST_DESCRIBE_STRUCT or BOOST_DESCRIBE_ENUM for the member's type, in that "
                "type's namespace; or make it a bool, a number, a std::string, or an optional, "
                "sequence, set or string-keyed map of those; or specialise mailroom::codec for "
                "the whole struct.");
  return has_json_form<Member>();
}

template <class T>
using members_of = boost::describe::describe_members<T, boost::describe::mod_any_access |
                                                            boost::describe::mod_inherited>;

template <class T>
using enumerators_of = boost::describe::describe_enumerators<T>;

template <class Descriptors>
inline constexpr auto names_in = nullptr;

template <template <class...> class List, class... Descriptors>
inline constexpr std::array<std::string_view, sizeof...(Descriptors)>
    names_in<List<Descriptors...>>{Descriptors::name...};

template <class Enum>
inline constexpr auto values_of = []<template <class...> class List, class... Ds>(List<Ds...>) {
  return std::array<Enum, sizeof...(Ds)>{Ds::value...};
}(enumerators_of<Enum>{});

} // namespace mailroom::detail
