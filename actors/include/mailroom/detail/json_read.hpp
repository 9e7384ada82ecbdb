#pragma once

#include "mailroom/detail/json_path.hpp"
#include "mailroom/detail/json_reader.hpp"
#include "mailroom/detail/json_types.hpp"

#include <array>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

namespace mailroom::detail {

/// Replaces all of `value`, so neither a default nor an earlier duplicate key shows through.
template <class T>
void read_value(json_reader& in, T& value, const json_path& at);

template <class T>
T read_new(json_reader& in, const json_path& at) {
  static_assert(std::is_default_constructible_v<T>,
                "mailroom: to decode this type from JSON, add a default constructor to it.");
  auto value = T();
  read_value(in, value, at);
  return value;
}

template <class Member>
void read_member(json_reader& in, Member& value, const json_path& at) {
  static_assert(!std::is_const_v<Member>,
                "mailroom: to decode this struct from JSON, remove const from its members.");
  if constexpr (json_member<std::remove_const_t<Member>>() && !std::is_const_v<Member>)
    read_value(in, value, at);
}

template <class Member>
void handle_missing(Member& value, const json_path& at) {
  if constexpr (json_optional<Member>)
    value.reset();
  else
    json_reader::refuse_missing(at);
}

template <class T, template <class...> class List, class... Members>
void read_struct(json_reader& in, T& value, const json_path& at, List<Members...>) {
  using member_reader = void (*)(json_reader&, T&, const json_path&);
  static constexpr std::array<member_reader, sizeof...(Members)> readers{
      [](json_reader& from, T& owner, const json_path& member) {
        read_member(from, owner.*Members::pointer, member);
      }...};
  const auto& names = names_in<List<Members...>>;
  std::array<bool, sizeof...(Members)> seen{};

  in.open_object(at);
  auto index = in.next_member(names, 0);
  for (; index != names.size(); index = in.next_member(names, index + 1)) {
    readers[index](in, value, at.member(names[index]));
    seen[index] = true;
  }
  index = 0;
  ((seen[index++] ? void() : handle_missing(value.*Members::pointer, at.member(Members::name))),
   ...);
}

template <class T>
void read_optional(json_reader& in, std::optional<T>& value, const json_path& at) {
  if (in.accept(json_token::null))
    value.reset();
  else
    value.emplace(read_new<T>(in, at));
}

template <class Map>
void read_map(json_reader& in, Map& map, const json_path& at) {
  in.open_object(at);
  map.clear();
  while (!in.accept(json_token::end)) {
    const auto key = in.text(at);
    map.insert_or_assign(map.end(), std::string{key},
                         read_new<typename Map::mapped_type>(in, at.entry(key)));
  }
}

template <class T, std::size_t Size>
void read_fixed_array(json_reader& in, std::array<T, Size>& elements, const json_path& at) {
  in.open_array(at);
  for (std::size_t index = 0; index != Size; ++index) {
    if (in.accept(json_token::end))
      json_reader::refuse_length(Size, at);
    read_value(in, elements[index], at.element(index));
  }
  if (!in.accept(json_token::end))
    json_reader::refuse_length(Size, at);
}

template <class Collection>
void read_collection(json_reader& in, Collection& elements, const json_path& at) {
  in.open_array(at);
  elements.clear();
  for (std::size_t index = 0; !in.accept(json_token::end); ++index) {
    auto element = read_new<typename Collection::value_type>(in, at.element(index));
    if constexpr (json_linked_list<Collection>)
      elements.push_front(std::move(element));
    else
      elements.insert(elements.end(), std::move(element));
  }
  if constexpr (json_linked_list<Collection>)
    elements.reverse();
}

template <class T>
T read_integer(json_reader& in, const json_path& at) {
  constexpr widest_integer<T> min{std::numeric_limits<T>::min()};
  constexpr widest_integer<T> max{std::numeric_limits<T>::max()};
  return static_cast<T>(in.integer(min, max, at));
}

template <class T>
void read_value(json_reader& in, T& value, const json_path& at) {
  if constexpr (std::same_as<T, bool>)
    value = in.boolean(at);
  else if constexpr (json_integer<T>)
    value = read_integer<T>(in, at);
  else if constexpr (std::floating_point<T>)
    in.real(value, at);
  else if constexpr (std::same_as<T, std::string>)
    value = in.text(at);
  else if constexpr (json_enum<T>)
    value = values_of<T>[in.choice(names_in<enumerators_of<T>>, at)];
  else if constexpr (json_struct<T>)
    read_struct(in, value, at, members_of<T>{});
  else if constexpr (json_optional<T>)
    read_optional(in, value, at);
  else if constexpr (json_map<T>)
    read_map(in, value, at);
  else if constexpr (json_fixed_array<T>)
    read_fixed_array(in, value, at);
  else
    read_collection(in, value, at);
}

template <class T>
T from_json(std::string_view payload, std::size_t max_depth) {
  json_reader in{payload, max_depth};
  return read_new<T>(in, json_path{});
}

} // namespace mailroom::detail
