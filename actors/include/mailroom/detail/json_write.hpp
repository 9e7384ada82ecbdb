#pragma once

#include "mailroom/detail/json_buffer.hpp"
#include "mailroom/detail/json_path.hpp"
#include "mailroom/detail/json_types.hpp"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace mailroom::detail {

/// Writes JSON tokens, and throws `usage_error` for what no reader could take back.
class json_writer {
public:
  json_writer(std::string& out, std::size_t max_depth) : out_{out}, max_depth_{max_depth} {}

  void open(char bracket) {
    if (++depth_ > max_depth_)
      refuse_depth();
    out_.put(bracket);
    first_ = true;
  }

  /// Comes before each element, member and entry.
  void separate() {
    if (!first_)
      out_.put(',');
    first_ = false;
  }

  void close(char bracket) {
    --depth_;
    out_.put(bracket);
    first_ = false;
  }

  void verbatim(std::string_view json) { out_.put(json); }

  /// A C++ name needs neither escapes nor a check.
  void identifier(std::string_view name) {
    out_.put('"');
    out_.put(name);
    out_.put('"');
  }

  void integer(std::int64_t value);
  void integer(std::uint64_t value);
  void real(float value, const json_path& at);
  void real(double value, const json_path& at);
  void text(std::string_view value, const json_path& at);

  void finish() { out_.flush(); }

  [[noreturn]] static void refuse_unnamed_enumerator(const json_path& at);

private:
  [[noreturn]] void refuse_depth() const;

  json_buffer out_;
  std::size_t max_depth_;
  std::size_t depth_ = 0;
  bool first_ = true;
};

template <class T>
void write_value(json_writer& out, const T& value, const json_path& at);

template <class Enum>
void write_enum(json_writer& out, Enum value, const json_path& at) {
  for (std::size_t index = 0; index != values_of<Enum>.size(); ++index)
    if (values_of<Enum>[index] == value)
      return out.identifier(names_in<enumerators_of<Enum>>[index]);
  json_writer::refuse_unnamed_enumerator(at);
}

template <class Member>
void write_member(json_writer& out, std::string_view name, const Member& value,
                  const json_path& parent) {
  if constexpr (json_member<Member>()) {
    out.separate();
    out.identifier(name);
    out.verbatim(":");
    write_value(out, value, parent.member(name));
  }
}

template <class T, template <class...> class List, class... Members>
void write_struct(json_writer& out, const T& value, const json_path& at, List<Members...>) {
  out.open('{');
  (write_member(out, Members::name, value.*Members::pointer, at), ...);
  out.close('}');
}

template <class Map>
void write_map(json_writer& out, const Map& map, const json_path& at) {
  out.open('{');
  for (const auto& [key, value] : map) {
    const auto entry = at.entry(key);
    out.separate();
    out.text(key, entry);
    out.verbatim(":");
    write_value(out, value, entry);
  }
  out.close('}');
}

template <class Range>
void write_array(json_writer& out, const Range& elements, const json_path& at) {
  out.open('[');
  std::size_t index = 0;
  for (const auto& element : elements) {
    out.separate();
    write_value<typename Range::value_type>(out, element, at.element(index++));
  }
  out.close(']');
}

template <class T>
void write_value(json_writer& out, const T& value, const json_path& at) {
  if constexpr (std::same_as<T, bool>)
    out.verbatim(value ? "true" : "false");
  else if constexpr (json_integer<T>)
    out.integer(widest_integer<T>{value});
  else if constexpr (std::floating_point<T>)
    out.real(value, at);
  else if constexpr (std::same_as<T, std::string>)
    out.text(value, at);
  else if constexpr (json_enum<T>)
    write_enum(out, value, at);
  else if constexpr (json_struct<T>)
    write_struct(out, value, at, members_of<T>{});
  else if constexpr (json_optional<T>)
    value ? write_value(out, *value, at) : out.verbatim("null");
  else if constexpr (json_map<T>)
    write_map(out, value, at);
  else
    write_array(out, value, at);
}

template <class T>
void append_json(std::string& out, const T& value, std::size_t max_depth) {
  const auto size_before = out.size();
  try {
    json_writer writer{out, max_depth};
    write_value(writer, value, json_path{});
    writer.finish();
  } catch (...) {
    out.resize(size_before);
    throw;
  }
}

} // namespace mailroom::detail
