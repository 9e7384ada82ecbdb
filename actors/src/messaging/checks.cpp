#include "messaging/checks.hpp"

#include "messaging/compression.hpp"

#include <mailroom/envelope.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

std::string shown(std::string_view text) {
  constexpr std::size_t enough = 60;
  std::string start{text.substr(0, enough)};
  std::ranges::replace_if(
      start, [](unsigned char byte) { return byte < 0x20 || byte >= 0x7f; }, '?');
  return text.size() > enough ? start + "..." : start;
}

std::size_t limit(const settings& from, std::string_view name) {
  return static_cast<std::size_t>(from.integer(name));
}

} // namespace

bool fits_in_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '.' || letter == '_' || letter == '-' ||
         letter == ':';
}

checks::checks(const settings& from)
    : settings_{from}, name_size_{limit(from, "mailroom.limits.name")},
      payload_size_{limit(from, "mailroom.limits.payload")},
      headers_size_{limit(from, "mailroom.limits.headers")},
      json_depth_{limit(from, "mailroom.limits.json-depth")} {}

std::string checks::expanded(std::string_view given) const {
  return given.find('$') == std::string_view::npos ? std::string{given} : settings_.expand(given);
}

std::string checks::destination(std::string_view given) const {
  auto text = expanded(given);
  // The longest name still has dead letters, and so has a listener on those.
  std::string_view origin = text;
  for (int suffixes = 0; suffixes < 2 && holds_dead_letters(origin); ++suffixes)
    origin.remove_suffix(dead_letter_suffix.size());
  name("destination", text, origin.size());
  return text;
}

std::string checks::group(std::string_view given) const {
  auto text = given.empty() ? settings_.text("mailroom.messaging.group") : expanded(given);
  name("group", text, text.size(),
       given.empty() ? " (it comes from mailroom.application.name: set that, or name a group)"
                     : "");
  return text;
}

void checks::name(std::string_view kind, std::string_view text, std::size_t counted_size,
                  std::string_view advice) const {
  if (counted_size > name_size_)
    throw usage_error{fmt::format("the {} name '{}' has {} characters, over mailroom.limits.name "
                                  "({}); shorten it{}",
                                  kind, shown(text), counted_size, name_size_, advice)};
  if (counted_size == 0 || !std::ranges::all_of(text, fits_in_name) || text.starts_with(':') ||
      text.ends_with(':'))
    throw usage_error{fmt::format("'{}' is not a {} name; use letters, digits, '.', '_', '-' and, "
                                  "between them, ':'{}",
                                  shown(text), kind, advice)};
}

void checks::message(std::string_view destination, std::string_view payload,
                     const send_options& options, const transports::capabilities& supported) const {
  const auto refuse = [destination](std::string_view why) {
    throw usage_error{fmt::format("cannot send to '{}': {}", destination, why)};
  };
  if (payload.size() > payload_size_)
    refuse(fmt::format("the payload has {} bytes, over mailroom.limits.payload ({}); send less, "
                       "or raise the limit",
                       payload.size(), payload_size_));
  if (options.id.size() > name_size_)
    refuse(fmt::format("the id has {} characters, over mailroom.limits.name ({}); shorten it",
                       options.id.size(), name_size_));

  auto headers_size = options.key.size();
  for (const auto& [name, value] : options.headers) {
    if (name.empty())
      refuse("a header has an empty name; name it");
    if (transports::is_envelope_header(name))
      refuse(fmt::format("the header '{}' is mailroom's own; rename it", name));
    if (name == encoding_header)
      refuse(fmt::format("the header '{}' is mailroom's own; rename it, or set "
                         "mailroom.messaging.compression to compress",
                         name));
    headers_size += name.size() + value.size();
  }
  if (headers_size > headers_size_)
    refuse(fmt::format("the key and headers have {} bytes, over mailroom.limits.headers ({}); move "
                       "data to the payload, or raise the limit",
                       headers_size, headers_size_));

  if (options.priority < 0 || options.priority > 9)
    refuse(fmt::format("priority must be from 0 to 9, not {}", options.priority));
  if (!is_sound(options.delay))
    refuse("delay must be from zero to a century");
  if (options.expires && (!is_sound(*options.expires) || *options.expires <= options.delay))
    refuse("expires counts from the send, so it must be longer than any delay, above zero, and "
           "within a century");
  if (options.priority != 0 && !supported.priority)
    refuse("this back end cannot honour `priority`; drop the option or use another back end");
  if (options.delay != duration::zero() && !supported.delay)
    refuse("this back end cannot honour `delay`; drop the option or use another back end");
}

} // namespace mailroom::detail
