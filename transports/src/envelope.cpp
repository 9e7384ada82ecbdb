#include <mailroom/envelope.hpp>

#include <mailroom/detail/varint.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace mailroom::transports {
namespace {

// Stored names: never give one another meaning.
constexpr std::string_view id_header = "mailroom-id";
constexpr std::string_view key_header = "mailroom-key";
constexpr std::string_view priority_header = "mailroom-priority";
constexpr std::string_view due_header = "mailroom-due-at";
constexpr std::string_view expiry_header = "mailroom-expires-at";
constexpr std::string_view only_group_header = "mailroom-only-group";
constexpr std::string_view attempt_header = "mailroom-attempt";
constexpr std::string_view lapses_header = "mailroom-lapses";
constexpr std::string_view deaths_header = "mailroom-deaths";

constexpr std::array all_headers{id_header,     key_header,        priority_header, due_header,
                                 expiry_header, only_group_header, attempt_header,  lapses_header,
                                 deaths_header, version_header};

// Far from where sums of times and counts overflow.
constexpr std::int64_t latest_time = 1LL << 43;
constexpr std::int64_t highest_count = 1 << 30;

std::optional<std::int64_t> number_in(std::string_view text, std::int64_t least,
                                      std::int64_t most) {
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc{} || end != text.end() || number < least || number > most)
    return std::nullopt;
  return number;
}

int count_in(std::string_view text, int least, std::int64_t most = highest_count) {
  return static_cast<int>(number_in(text, least, most).value_or(least));
}

std::optional<timestamp> time_in(std::string_view text) {
  const auto number = number_in(text, 0, latest_time);
  return number ? std::optional{timestamp{duration{*number}}} : std::nullopt;
}

} // namespace

bool is_envelope_header(std::string_view name) {
  return name.starts_with("mailroom-") && std::ranges::count(all_headers, name) > 0;
}

void write_envelope(const record& outgoing, const history& past, native_fields native,
                    const header_visitor& visit) {
  const auto put = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      visit(name, value);
  };
  const auto put_number = [&](std::string_view name, std::int64_t number, std::int64_t usual = 0) {
    if (number != usual)
      visit(name, fmt::format_int{number}.c_str());
  };
  const auto put_time = [&](std::string_view name, std::optional<timestamp> time) {
    put_number(name, time.value_or(timestamp{}).time_since_epoch().count());
  };

  outgoing.for_each_header(visit);
  if (!native.id)
    put(id_header, outgoing.id());
  if (!native.key)
    put(key_header, outgoing.key());
  if (!native.priority)
    put_number(priority_header, outgoing.priority());
  put_time(due_header, outgoing.due_at());
  put_time(expiry_header, outgoing.expires_at());
  put(only_group_header, outgoing.only_group());
  put_number(attempt_header, past.attempt, 1);
  put_number(lapses_header, past.lapses);
  put_number(deaths_header, past.deaths);
}

void envelope_reader::add_header(std::string_view name, std::string_view value) {
  if (name == id_header)
    parts_.id = value;
  else if (name == key_header)
    parts_.key = value;
  else if (is_envelope_header(name))
    versioned_.emplace_back(name, value);
  else if (!name.empty())
    headers_.insert_or_assign(std::string{name}, value);
  is_later_version_ = is_later_version_ || (name == version_header && value != "1");
}

void envelope_reader::interpret(std::string_view name, std::string_view value) {
  if (is_later_version_)
    headers_.insert_or_assign(std::string{name}, value);
  else if (name == priority_header)
    parts_.priority = count_in(value, 0, 9);
  else if (name == due_header)
    parts_.due_at = time_in(value);
  else if (name == expiry_header)
    parts_.expires_at = time_in(value);
  else if (name == only_group_header)
    parts_.only_group = value;
  else if (name == attempt_header)
    past_.attempt = count_in(value, 1);
  else if (name == lapses_header)
    past_.lapses = count_in(value, 0);
  else if (name == deaths_header)
    past_.deaths = count_in(value, 0);
}

leased_message envelope_reader::finish(message_parts native) {
  for (const auto& [name, value] : versioned_)
    interpret(name, value);
  versioned_.clear();
  is_later_version_ = false;
  const auto ours = std::exchange(parts_, {});
  const auto either = [](auto first, auto second) {
    return first != decltype(first){} ? first : second;
  };
  auto body = builder_.build({.id = either(ours.id, native.id),
                              .key = either(ours.key, native.key),
                              .payload = native.payload,
                              .headers = &headers_,
                              .priority = either(ours.priority, native.priority),
                              .due_at = either(ours.due_at, native.due_at),
                              .expires_at = either(ours.expires_at, native.expires_at),
                              .only_group = ours.only_group});
  headers_.clear();
  return {std::move(body), {}, std::exchange(past_, {})};
}

void pack_header(std::string& into, std::string_view name, std::string_view value) {
  detail::put_sized(into, name);
  detail::put_sized(into, value);
}

bool unpack_headers(std::string_view packed, envelope_reader& into) {
  std::vector<std::pair<std::string_view, std::string_view>> all;
  while (!packed.empty()) {
    const auto name = detail::take_sized(packed);
    const auto value = detail::take_sized(packed);
    if (!name || !value)
      return false;
    all.emplace_back(*name, *value);
  }
  for (const auto& [name, value] : all)
    into.add_header(name, value);
  return true;
}

bool take_packed_headers(std::string_view size, std::string_view& body, envelope_reader& into) {
  const auto length = static_cast<std::size_t>(number_in(size, 1, std::ssize(body)).value_or(0));
  if (length == 0 || !unpack_headers(body.substr(0, length), into))
    return false;
  body.remove_prefix(length);
  return true;
}

} // namespace mailroom::transports
