#include <mailroom/duration.hpp>

#include "secrets.hpp"
#include "text.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace mailroom {
namespace {

using namespace detail;
using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct unit {
  std::string_view suffix;
  nanoseconds length;
};

constexpr std::array<unit, 7> units{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}, {"us", 1us}, {"ns", 1ns}}};
constexpr auto iso_date_units = std::span{units}.first(1);
constexpr auto iso_time_units = std::span{units}.subspan(1, 3);

constexpr nanoseconds longest = static_cast<duration>(unlimited);
// Sums stop here, well short of overflow.
constexpr nanoseconds too_long = longest + 1ns;

nanoseconds times(std::int64_t count, nanoseconds length) {
  return count > longest / length ? too_long : count * length;
}

// Works from the last digit, so that the result is exact or rounded up.
nanoseconds fraction_of(nanoseconds length, std::string_view decimals) {
  auto part = 0ns;
  for (auto at = decimals.size(); at-- > 0;)
    part = (part + (decimals[at] - '0') * length + 9ns) / 10;
  return part;
}

// Terms such as `1h30m`, whose units are among `allowed` and in its order.
std::optional<nanoseconds> sum_terms(std::string_view text, std::span<const unit> allowed) {
  auto sum = 0ns;
  while (!text.empty()) {
    const auto count = to_count(take_while(text, digits));
    const auto decimals = skip(text, ".") ? take_while(text, digits) : "";
    const auto found = std::ranges::find(allowed, trim(take_until(text, digits)), &unit::suffix);
    if (!count || found == allowed.end())
      return std::nullopt;
    sum += times(*count, found->length) + fraction_of(found->length, decimals);
    sum = std::min(sum, too_long);
    allowed = {found + 1, allowed.end()};
  }
  return sum;
}

std::optional<nanoseconds> read(std::string_view text, duration bare_unit) {
  skip(text, "+");
  if (text.find_first_of(digits) == npos)
    return std::nullopt;
  if (const auto count = to_count(text))
    return times(*count, bare_unit);
  if (!skip(text, "p"))
    return sum_terms(text, units);
  const auto days = sum_terms(take_until(text, "t"), iso_date_units);
  skip(text, "t");
  const auto time = sum_terms(text, iso_time_units);
  return days && time ? std::optional{*days + *time} : std::nullopt;
}

} // namespace

duration parse_duration(std::string_view text, duration bare_unit) {
  const auto length = read(lower(trim(text)), bare_unit);
  if (!length)
    refuse("{} is not a duration; write one like 250ms, 10s, 5m, 2h, 1d or PT0.5S", quote(text));
  if (*length > longest)
    refuse("{} is too long; a duration is at most {}", quote(text), format_duration(unlimited));
  return std::chrono::ceil<duration>(*length);
}

std::string format_duration(duration value) {
  if (value == 0ms)
    return "0s";
  const auto in_ms = [](const unit& it) { return std::chrono::duration_cast<duration>(it.length); };
  const auto& fit =
      *std::ranges::find_if(units, [&](auto& it) { return value % in_ms(it) == 0ms; });
  return fmt::format("{}{}", value / in_ms(fit), fit.suffix);
}

} // namespace mailroom
