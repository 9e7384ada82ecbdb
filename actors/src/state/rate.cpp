#include "state/rate.hpp"

#include "state/names.hpp"

#include <mailroom/error.hpp>
#include <mailroom/kv.hpp>

#include <fmt/format.h>

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>

namespace mailroom::detail {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::array<unsigned char, 12> ipv4_start{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view take_last(std::string_view& list) {
  const auto comma = list.rfind(',');
  const auto last = list.substr(comma + 1);
  list = list.substr(0, comma == npos ? 0 : comma);
  return trimmed(last);
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (problem != std::errc{} || end != text.data() + text.size())
    return std::nullopt;
  return number;
}

} // namespace

rate parse_rate(std::string_view field, std::string_view text) {
  const auto refusal = [&](std::string_view why) {
    return usage_error{fmt::format("{}: {}; write a rate such as 5/1m", field, why)};
  };
  const auto slash = text.find('/');
  const auto count = whole_number(trimmed(text.substr(0, slash)));
  if (slash == npos)
    throw refusal("there is no '/' between a count and a time");
  if (!count || *count < 1 || *count > transports::most_counted)
    throw refusal("the count must be a whole number from 1 to 10^15");

  const std::string time{trimmed(text.substr(slash + 1))};
  // To parse_duration a bare number is milliseconds, which nobody who writes 5/60 means.
  if (time.empty() || whole_number(time))
    throw refusal("the time needs a unit: ms, s, m, h or d");
  duration per{};
  try {
    per = parse_duration(time.find_first_of("0123456789") == npos ? "1" + time : time);
  } catch (const usage_error&) {
    throw refusal(fmt::format("'{}' is not a time in ms, s, m, h or d", escaped(time)));
  }
  if (per <= duration::zero() || per >= duration{unlimited})
    throw refusal("the time must be above zero and within a century");
  return {*count, per};
}

client_addresses::client_addresses(std::string_view trusted_proxies) {
  while (!trusted_proxies.empty()) {
    const auto text = take_last(trusted_proxies);
    if (text.empty())
      continue;
    const auto slash = text.find('/');
    const auto start = parse(text.substr(0, slash));
    const int most = text.find('.') != npos && text.find("::") == npos ? 32 : 128;
    const auto bits = slash == npos ? most : whole_number(text.substr(slash + 1)).value_or(-1);
    if (!start || bits < 0 || bits > most)
      throw usage_error{fmt::format("mailroom.limiter.trusted-proxies: '{}' is not an address or a "
                                    "range; write such as 10.0.0.0/8, with commas between",
                                    text)};
    trusted_.push_back({*start, static_cast<int>(bits) + 128 - most});
  }
}

std::optional<client_addresses::address> client_addresses::parse(std::string_view text) {
  // Some proxies add the port, and a link-local address has its zone.
  if (text.starts_with('['))
    text = text.substr(1, text.find(']') - 1);
  else if (std::ranges::count(text, ':') == 1)
    text = text.substr(0, text.find(':'));
  const std::string bare{text.substr(0, text.find('%'))};
  address parsed{};
  if (::inet_pton(AF_INET6, bare.c_str(), parsed.data()) == 1)
    return parsed;
  std::ranges::copy(ipv4_start, parsed.begin());
  if (::inet_pton(AF_INET, bare.c_str(), &parsed[ipv4_start.size()]) == 1)
    return parsed;
  return std::nullopt;
}

bool client_addresses::trusts(const address& hop) const {
  return std::ranges::any_of(trusted_, [&](const range& each) {
    const auto whole = static_cast<std::size_t>(each.bits / 8);
    return std::equal(hop.begin(), hop.begin() + whole, each.start.begin()) &&
           (each.bits % 8 == 0 || (hop[whole] ^ each.start[whole]) >> (8 - each.bits % 8) == 0);
  });
}

std::optional<std::string> client_addresses::client_of(std::string_view peer,
                                                       std::string_view forwarded_for) const {
  auto client = parse(trimmed(peer));
  if (!client)
    return std::nullopt;
  // From the right, since the client writes whatever it likes on the left.
  while (trusts(*client)) {
    const auto before = parse(take_last(forwarded_for));
    if (!before)
      break;
    client = before;
  }
  const std::span bytes{*client};
  if (std::ranges::equal(bytes.first(ipv4_start.size()), ipv4_start))
    return fmt::format("{}", fmt::join(bytes.last(4), "."));
  return fmt::format("{:02x}/64", fmt::join(bytes.first(8), ""));
}

} // namespace mailroom::detail
