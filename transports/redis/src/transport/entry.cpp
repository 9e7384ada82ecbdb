#include "transport/entry.hpp"

#include <mailroom/detail/damage.hpp>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/compile.h>

#include <utility>

namespace mailroom::redis {
namespace {

namespace json = boost::json;

// The first three are Codename One's.
constexpr std::string_view payload_field = "p";
constexpr std::string_view key_field = "k";
constexpr std::string_view headers_field = "h";
constexpr std::string_view id_field = "mailroom-id";
constexpr std::string_view expiry_field = "mailroom-expires-at";
constexpr std::string_view priority_field = "mailroom-priority";
constexpr std::string_view due_field = "mailroom-due-at";
constexpr std::string_view only_group_field = "mailroom-only-group";

std::string as_json(const header_map& named) {
  json::object object;
  for (const auto& [name, value] : named)
    object.emplace(name, value);
  return json::serialize(object);
}

/// False for what is not a JSON object.
bool read_headers(std::string_view text, header_map& into) {
  json::error_code failure;
  json::parse_options options;
  options.allow_invalid_utf8 = true; // A header is any bytes.
  const auto parsed = json::parse(text, failure, {}, options);
  if (!parsed.is_object())
    return false;
  for (const auto& [name, value] : parsed.get_object())
    into.insert_or_assign(std::string{name}, value.is_string() ? std::string{value.get_string()}
                                                               : json::serialize(value));
  return true;
}

std::optional<timestamp> read_time(std::string_view text) {
  const auto count = to_number(text);
  return count > 0 ? std::optional{timestamp{std::chrono::milliseconds{count}}} : std::nullopt;
}

/// A time that is misread would have the message dropped as expired.
bool is_bad_number(std::string_view name, std::string_view value) {
  if (name != expiry_field && name != due_field && name != priority_field)
    return false;
  const std::size_t most_digits = name == priority_field ? 1 : 15;
  return value.empty() || value.size() > most_digits ||
         value.find_first_not_of("0123456789") != std::string_view::npos;
}

} // namespace

entry_id entry_id::parse(std::string_view text) {
  return {to_number<std::uint64_t>(text),
          to_number<std::uint64_t>(text.substr(text.find('-') + 1))};
}

std::string entry_id::padded() const {
  return fmt::format(FMT_COMPILE("{:020}-{:020}"), time, sequence);
}

void append_fields(std::vector<std::string_view>& fields, const message& body, request& owner) {
  const auto put = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      fields.insert(fields.end(), {name, value});
  };
  const auto put_time = [&](std::string_view name, std::optional<timestamp> time) {
    if (time)
      put(name, owner.keep(std::to_string(time->time_since_epoch().count())));
  };
  fields.insert(fields.end(), {payload_field, body.payload()});
  put(key_field, body.key());
  if (const auto headers = body.headers(); !headers.empty())
    put(headers_field, owner.keep(as_json(headers)));
  put(id_field, body.id());
  put_time(expiry_field, body.expires_at());
  if (body.is_special()) {
    if (body.priority() != 0)
      put(priority_field, owner.keep(std::to_string(body.priority())));
    put_time(due_field, body.due_at());
    put(only_group_field, body.only_group());
  }
}

message read_entry(const reply& entry, message_builder& builder) {
  message_parts parts{.id = entry[0].text};
  header_map headers;
  bool has_payload = false;
  std::string damage;
  const auto fields = entry[1].items;
  for (std::size_t index = 0; index + 1 < fields.size(); index += 2) {
    const auto name = fields[index].text;
    const auto value = fields[index + 1].text;
    if (name == payload_field && !std::exchange(has_payload, true))
      parts.payload = value;
    else if (name == id_field && !value.empty())
      parts.id = value;
    else if (name == key_field && parts.key.empty())
      parts.key = value;
    else if (is_bad_number(name, value))
      damage =
          fmt::format("the field {} of the entry {} is '{:.40}'; write {}", name, entry[0].text,
                      value, name == priority_field ? "a digit" : "milliseconds since 1970");
    else if (name == expiry_field)
      parts.expires_at = read_time(value);
    else if (name == priority_field)
      parts.priority = to_number<int>(value);
    else if (name == due_field)
      parts.due_at = read_time(value);
    else if (name == only_group_field)
      parts.only_group = value;
    else if (name != headers_field || !read_headers(value, headers))
      headers.emplace(name, value);
  }

  std::string whole;
  if (!has_payload) {
    header_map all;
    for (std::size_t index = 0; index + 1 < fields.size(); index += 2)
      all.emplace(fields[index].text, fields[index + 1].text);
    parts.payload = whole = as_json(all);
    headers.clear();
  }
  if (!damage.empty()) {
    detail::mark_damaged(headers, std::move(damage));
    parts.expires_at.reset();
  }
  parts.headers = &headers;
  return builder.build(parts);
}

} // namespace mailroom::redis
