#include "state/zone.hpp"

#include <mailroom/error.hpp>
#include <mailroom/schedule.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bitset>
#include <charconv>
#include <functional>
#include <iterator>
#include <map>
#include <sstream>
#include <vector>

namespace mailroom {
namespace {

using cctz::civil_day;
using cctz::civil_second;
using day_rule = std::function<bool(civil_day)>;
constexpr auto npos = std::string_view::npos;

struct field {
  std::string_view name;
  int least;
  int most;
  std::string_view words{}; // Three letters for each value from 1.

  [[noreturn]] void refuse(std::string_view text, std::string_view why) const {
    throw usage_error{fmt::format("the {} field has '{}', {}", name, text, why)};
  }

  int number(std::string_view text, int from, int to) const {
    int value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (problem != std::errc{} || end != text.data() + text.size() || value < from || value > to)
      refuse(text, fmt::format("where it takes a number from {} to {}", from, to));
    return value;
  }

  int value(std::string_view text) const {
    for (std::size_t at = 0; at < words.size(); at += 3)
      if (words.substr(at, 3) == text)
        return static_cast<int>(at / 3) + 1;
    return number(text, least, most);
  }

  /// One of `*`, `a` and `a-b`, each with an optional `/step`.
  std::bitset<64> range(std::string_view text) const {
    const auto slash = text.find('/');
    const auto span = text.substr(0, slash);
    const auto dash = span.find('-');
    const bool is_week = most == 7;
    const int step = slash == npos ? 1 : number(text.substr(slash + 1), 1, most + 1 - least);
    int first = span == "*" ? least : value(span.substr(0, dash));
    const int last = dash != npos                   ? value(span.substr(dash + 1))
                     : span == "*" || slash != npos ? most
                                                    : first;
    if (is_week && dash != npos && first == 7 && last != 7)
      first = 0;
    if (first > last)
      refuse(text, "which runs backwards; write two ranges with a comma between");
    std::bitset<64> values;
    for (int next = first; next <= last; next += step)
      values.set(is_week ? next % 7 : next);
    return values;
  }
};

constexpr field second_field{"second", 0, 59};
constexpr field minute_field{"minute", 0, 59};
constexpr field hour_field{"hour", 0, 23};
constexpr field day_field{"day-of-month", 1, 31};
constexpr field month_field{"month", 1, 12, "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"};
constexpr field weekday_field{"day-of-week", 0, 7, "MONTUEWEDTHUFRISATSUN"};

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream in{list + ","};
  for (std::string item; std::getline(in, item, ',');)
    items.push_back(item);
  return items;
}

std::bitset<64> values_of(const field& which, const std::string& list) {
  std::bitset<64> values;
  for (const auto& item : items_of(list))
    values |= which.range(item);
  return values;
}

/// Sunday is 0.
int weekday_of(civil_day day) {
  return (static_cast<int>(cctz::get_weekday(day)) + 1) % 7;
}

int days_in_month(civil_day day) {
  return (civil_day{cctz::civil_month{day} + 1} - 1).day();
}

/// Whether this is the weekday nearest to a day of its month, without leaving the month.
bool is_weekday_nearest(civil_day day, int wanted) {
  const int last = days_in_month(day);
  if (wanted > last)
    return false;
  const int weekday = weekday_of(day + (wanted - day.day()));
  const int shift = weekday == 6   ? (wanted == 1 ? 2 : -1)
                    : weekday == 0 ? (wanted == last ? -2 : 1)
                                   : 0;
  return day.day() == wanted + shift;
}

day_rule day_of_month(std::string_view item) {
  if (item == "LW")
    return [](civil_day day) { return is_weekday_nearest(day, days_in_month(day)); };
  if (item == "L" || item.starts_with("L-"))
    return [before = item == "L" ? 0 : day_field.number(item.substr(2), 1, 30)](civil_day day) {
      return day.day() == days_in_month(day) - before;
    };
  if (item.ends_with('W'))
    return [wanted = day_field.value(item.substr(0, item.size() - 1))](civil_day day) {
      return is_weekday_nearest(day, wanted);
    };
  return [days = day_field.range(item)](civil_day day) { return days[day.day()]; };
}

day_rule day_of_week(std::string_view item) {
  if (item.size() > 1 && item.ends_with('L'))
    return [wanted = weekday_field.value(item.substr(0, item.size() - 1)) % 7](civil_day day) {
      return weekday_of(day) == wanted && day.day() + 7 > days_in_month(day);
    };
  if (const auto mark = item.find('#'); mark != npos)
    return [wanted = weekday_field.value(item.substr(0, mark)) % 7,
            nth = weekday_field.number(item.substr(mark + 1), 1, 5)](civil_day day) {
      return weekday_of(day) == wanted && (day.day() + 6) / 7 == nth;
    };
  return [days = weekday_field.range(item)](civil_day day) { return days[weekday_of(day)]; };
}

std::vector<std::string> fields_of(std::string_view expression) {
  static const std::map<std::string, std::string_view> macros{
      {"@YEARLY", "0 0 0 1 1 *"}, {"@ANNUALLY", "0 0 0 1 1 *"}, {"@MONTHLY", "0 0 0 1 * *"},
      {"@WEEKLY", "0 0 0 * * 0"}, {"@DAILY", "0 0 0 * * *"},    {"@MIDNIGHT", "0 0 0 * * *"},
      {"@HOURLY", "0 0 * * * *"}};
  std::string upper{expression};
  for (auto& letter : upper)
    if (letter >= 'a' && letter <= 'z')
      letter = static_cast<char>(letter - 'a' + 'A');
  std::istringstream in{upper};
  std::vector<std::string> fields{std::istream_iterator<std::string>{in}, {}};
  if (fields.size() == 1 && macros.contains(fields[0]))
    return fields_of(macros.at(fields[0]));
  if (!fields.empty() && fields[0].starts_with('@'))
    throw usage_error{"write one of @yearly, @annually, @monthly, @weekly, @daily, @midnight and "
                      "@hourly, alone"};
  if (fields.size() != 5 && fields.size() != 6)
    throw usage_error{fmt::format("it has {} fields; write five (minute hour day-of-month month "
                                  "day-of-week), six (seconds first), or a word such as @daily",
                                  fields.size())};
  return fields;
}

} // namespace

struct cron::rules {
  rules(std::vector<std::string> fields, cctz::time_zone in) : zone{in} {
    const bool is_unix = fields.size() == 5;
    if (is_unix)
      fields.insert(fields.begin(), "0");
    for (auto* days : {&fields[3], &fields[5]})
      if (*days == "?")
        *days = "*";
    either_day = is_unix && !fields[3].starts_with('*') && !fields[5].starts_with('*');
    seconds = values_of(second_field, fields[0]);
    minutes = values_of(minute_field, fields[1]);
    hours = values_of(hour_field, fields[2]);
    std::ranges::transform(items_of(fields[3]), std::back_inserter(month_days), day_of_month);
    months = values_of(month_field, fields[4]);
    // Spring's week starts on Monday, which only a step can tell.
    for (const auto& item : items_of(fields[5]))
      week_days.push_back(
          day_of_week(!is_unix && item.starts_with("*/") ? "1-7" + item.substr(1) : item));
    first_from(civil_second{2000});
  }

  bool fires_on(civil_day day) const {
    const auto holds = [day](const day_rule& rule) { return rule(day); };
    const bool by_month = std::ranges::any_of(month_days, holds);
    const bool by_week = std::ranges::any_of(week_days, holds);
    return either_day ? by_month || by_week : by_month && by_week;
  }

  civil_second first_from(civil_second time) const {
    // The 29th of February comes on each day of the week at least this often.
    for (const auto last_year = time.year() + 40; time.year() <= last_year;) {
      if (!months[time.month()])
        time = cctz::civil_month{time} + 1;
      else if (!fires_on(civil_day{time}))
        time = civil_day{time} + 1;
      else if (!hours[time.hour()])
        time = cctz::civil_hour{time} + 1;
      else if (!minutes[time.minute()])
        time = cctz::civil_minute{time} + 1;
      else if (!seconds[time.second()])
        ++time;
      else
        return time;
    }
    throw usage_error{"its day-of-month, month and day-of-week fields never meet; change one"};
  }

  /// Each time of day fires once: a repeated one the first time, a skipped one as the clocks jump.
  timestamp next_by_the_wall(cctz::time_point<cctz::seconds> after) const {
    for (auto time = cctz::convert(after, zone);;) {
      time = first_from(time + 1);
      if (const auto moment = cctz::convert(time, zone); moment > after)
        return moment;
    }
  }

  /// What fires in every hour keeps its pace when the clocks change.
  timestamp next_by_pace(cctz::time_point<cctz::seconds> from) const {
    for (;;) {
      const auto time = cctz::convert(from, zone);
      const auto moment = from + cctz::seconds{first_from(time) - time};
      cctz::time_zone::civil_transition change;
      if (!zone.next_transition(from, &change))
        return moment;
      const auto changes_at = zone.lookup(change.to).trans;
      if (moment < changes_at || changes_at <= from)
        return moment;
      from = changes_at;
    }
  }

  cctz::time_zone zone;
  std::bitset<64> seconds;
  std::bitset<64> minutes;
  std::bitset<64> hours;
  std::bitset<64> months;
  std::vector<day_rule> month_days;
  std::vector<day_rule> week_days;
  bool either_day = false;
};

cron::cron(std::string_view expression, std::string_view zone) {
  const auto in = detail::load_zone(zone);
  try {
    rules_ = std::make_shared<const rules>(fields_of(expression), in);
  } catch (const usage_error& failure) {
    std::string shown{expression.substr(0, 100)};
    std::ranges::replace_if(
        shown, [](unsigned char byte) { return byte < ' '; }, ' ');
    throw usage_error{fmt::format("cron '{}': {}", shown, failure.what())};
  }
}

timestamp cron::next(timestamp after) const {
  const auto second = detail::in_seconds(after);
  return rules_->hours.count() == 24 ? rules_->next_by_pace(second + cctz::seconds{1})
                                     : rules_->next_by_the_wall(second);
}

std::string cron::format(timestamp time) const {
  return cctz::format(rules_->zone == cctz::utc_time_zone() ? "%Y-%m-%dT%H:%M:%SZ"
                                                            : "%Y-%m-%dT%H:%M:%S%Ez",
                      detail::in_seconds(time), rules_->zone);
}

cctz::time_zone detail::load_zone(std::string_view name) {
  auto zone = cctz::utc_time_zone();
  if (name.empty() || name == "UTC")
    return zone;
  // The library would also take any file's path, and replicas may differ in their local time.
  if (name.starts_with('/') || name.find_first_of(".:") != npos || name == "localtime" ||
      !cctz::load_time_zone(std::string{name}, &zone))
    throw usage_error{fmt::format("zone '{}' is not known; write a name of the tz database in its "
                                  "own letter case, such as Europe/Paris, and install tzdata",
                                  name.substr(0, 100))};
  return zone;
}

} // namespace mailroom
