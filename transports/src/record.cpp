#include <mailroom/record.hpp>

#include <mailroom/detail/varint.hpp>

#include <algorithm>
#include <bit>

// A record is two 32-bit little-endian sizes, then that many bytes of fields, then the payload.
// A field is a tag and sized bytes. Readers pass over tags that they do not know.

namespace mailroom {

static_assert(std::endian::native == std::endian::little);

using detail::put_sized;
using detail::put_varint;
using detail::take_sized;
using detail::take_varint;

namespace {

/// Calls `visit(name, value)` until it returns true.
template <class Visit>
void each_header(std::string_view packed, Visit visit) {
  while (const auto name = take_sized(packed)) {
    const auto value = take_sized(packed);
    if (!value || visit(*name, *value))
      return;
  }
}

bool is_list_of_pairs(std::string_view packed) {
  while (!packed.empty())
    if (!take_sized(packed) || !take_sized(packed))
      return false;
  return true;
}

} // namespace

std::optional<record> record::take(std::string_view& bytes) {
  if (bytes.size() < prefix)
    return std::nullopt;
  const record found{bytes.data()};
  const auto size = prefix + found.size_at(0) + found.size_at(4);
  // A run of zeroes would otherwise pass for empty messages.
  if (size > bytes.size() || size == prefix)
    return std::nullopt;
  for (auto fields = bytes.substr(prefix, found.size_at(0)); !fields.empty();) {
    const auto kind = static_cast<tag>(fields.front());
    fields.remove_prefix(1);
    const auto value = take_sized(fields);
    if (!value || (kind == tag::headers && !is_list_of_pairs(*value)))
      return std::nullopt;
  }
  bytes.remove_prefix(size);
  return found;
}

template <class Match>
std::string_view record::first_field(Match match) const {
  std::string_view fields{start_ + prefix, size_at(0)};
  while (!fields.empty()) {
    const auto found = static_cast<tag>(fields.front());
    fields.remove_prefix(1);
    const auto value = take_sized(fields);
    if (!value)
      break;
    if (match(found))
      return *value;
  }
  return {};
}

std::string_view record::field(tag wanted) const {
  return first_field([wanted](tag found) { return found == wanted; });
}

bool record::is_special() const {
  return !first_field([](tag found) {
            return found == tag::priority || found == tag::due_at || found == tag::only_group;
          }).empty();
}

bool record::is_for(std::string_view group) const {
  const auto only = only_group();
  return only.empty() || only == group;
}

int record::priority() const {
  auto bytes = field(tag::priority);
  return static_cast<int>(std::min<std::uint64_t>(take_varint(bytes).value_or(0), 9));
}

std::optional<timestamp> record::time(tag wanted) const {
  auto bytes = field(wanted);
  const auto count = take_varint(bytes);
  if (!count)
    return std::nullopt;
  return timestamp{std::chrono::milliseconds{static_cast<std::int64_t>(*count)}};
}

std::optional<std::string_view> record::header(std::string_view name) const {
  std::optional<std::string_view> found;
  each_header(field(tag::headers), [&](std::string_view other, std::string_view value) {
    if (other == name)
      found = value;
    return found.has_value();
  });
  return found;
}

header_map record::headers() const {
  header_map all;
  for_each_header([&](std::string_view name, std::string_view value) { all.emplace(name, value); });
  return all;
}

void record::for_each_header(const header_visitor& visit) const {
  each_header(field(tag::headers), [&](std::string_view name, std::string_view value) {
    visit(name, value);
    return false;
  });
}

void record::pack_fields(std::string& out, const message_parts& parts) {
  const auto put = [&out](tag kind, std::string_view bytes) {
    if (bytes.empty())
      return;
    out.push_back(static_cast<char>(kind));
    put_sized(out, bytes);
  };
  const auto put_number = [&put](tag kind, std::int64_t number) {
    std::string bytes;
    put_varint(bytes, static_cast<std::uint64_t>(number));
    put(kind, bytes);
  };

  put(tag::id, parts.id);
  put(tag::key, parts.key);
  if (parts.headers != nullptr && !parts.headers->empty()) {
    std::string bytes;
    for (const auto& [name, value] : *parts.headers) {
      put_sized(bytes, name);
      put_sized(bytes, value);
    }
    put(tag::headers, bytes);
  }
  if (parts.expires_at)
    put_number(tag::expires_at, parts.expires_at->time_since_epoch().count());
  if (parts.priority != 0)
    put_number(tag::priority, parts.priority);
  if (parts.due_at)
    put_number(tag::due_at, parts.due_at->time_since_epoch().count());
  put(tag::only_group, parts.only_group);
}

} // namespace mailroom
