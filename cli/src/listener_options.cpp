#include "listener_options.hpp"

#include <mailroom/error.hpp>
#include <mailroom/spelling.hpp>

#include <fmt/core.h>

#include <array>
#include <charconv>

namespace mailroom::cli {
namespace {

// Each message that is being handled has a thread.
constexpr int most_at_once = 1024;

std::optional<bool> as_flag(std::string_view text) {
  const auto word = as_variable(text);
  if (word == "TRUE" || word == "YES" || word == "ON")
    return true;
  if (word == "FALSE" || word == "NO" || word == "OFF")
    return false;
  return std::nullopt;
}

double multiplier_of(const typed& given) {
  double number = 0;
  const char* const end = given.text.data() + given.text.size();
  if (std::from_chars(given.text.data(), end, number).ptr != end || !(number >= 1))
    throw usage_error{
        fmt::format("{} takes a number from 1 up, such as 1.5, not '{}'", given.name, given.text)};
  return number;
}

constexpr auto table = std::to_array<listener_option>({
    {"group", "GROUP", "The default is mailroom.application.name",
     [](listening& to, const typed& given) { to.options.group = given.text; }},
    {"concurrency", "N", "Run up to N commands at once; the default is 1",
     [](listening& to, const typed& given) {
       to.options.concurrency = given.integer(1, most_at_once);
     }},
    {"ordered", "", "Keep each key's order across workers, crashes and retries",
     [](listening& to, const typed& given) { to.options.ordered = given.flag(); }},
    {"deduplicate", "", "Run the command once for each message id, however often it is sent",
     [](listening& to, const typed& given) {
       const auto by_id = as_flag(given.text);
       to.options.deduplicate = by_id ? deduplication{*by_id} : deduplication{given.text};
     }},
    {"timeout", "DURATION", "End a command that runs this long, as a failure",
     [](listening& to, const typed& given) { to.options.timeout = given.time_above_zero(); }},
    {"rate", "N/PERIOD", "Begin at most this many in the whole group, such as 5/1m",
     [](listening& to, const typed& given) { to.options.rate = given.text; }},
    {"retry.max-attempts", "N", "Attempts before the dead letters, or 'unlimited'",
     [](listening& to, const typed& given) {
       to.options.retry.max_attempts =
           as_variable(given.text) == "UNLIMITED" ? int{unlimited} : given.integer(1, unlimited);
     }},
    {"retry.backoff", "DURATION", "The wait before the first retry",
     [](listening& to, const typed& given) { to.options.retry.backoff = given.time(); }},
    {"retry.multiplier", "X", "Each wait is this many times the one before",
     [](listening& to, const typed& given) { to.options.retry.multiplier = multiplier_of(given); }},
    {"retry.max-backoff", "DURATION", "The longest wait before a retry",
     [](listening& to, const typed& given) { to.options.retry.max_backoff = given.time(); }},
    {"stream", "", "Keep the commands running, and give them messages as JSON lines",
     [](listening& to, const typed& given) { to.stream = given.flag(); }, true},
    {"in-flight", "N", "With --stream, let each command hold N messages; the default is 1",
     [](listening& to, const typed& given) { to.in_flight = given.integer(1, most_at_once); },
     true},
});

std::string flag_of(const listener_option& each) {
  return fmt::format("--{}", each.key.substr(each.key.find('.') + 1));
}

} // namespace

listen_options listening::for_command() const {
  if (in_flight > 1 && !stream)
    throw usage_error{"in-flight needs stream; to run more commands at once, raise concurrency"};
  auto result = options;
  result.timeout.reset();
  result.concurrency *= in_flight;
  if (result.concurrency > most_at_once)
    throw usage_error{fmt::format("concurrency times in-flight is {}; keep it within {}",
                                  result.concurrency, most_at_once)};
  return result;
}

int typed::integer(int least, int most) const {
  return static_cast<int>(whole_number(name, text, least, most));
}

bool typed::flag() const {
  if (const auto value = as_flag(text))
    return *value;
  throw usage_error{fmt::format("{} takes true or false, not '{}'", name, text)};
}

duration typed::time() const {
  return time_span(name, text);
}

duration typed::time_above_zero() const {
  if (time() <= duration::zero())
    throw usage_error{name + " must be above zero; raise it, or leave it out"};
  return time();
}

std::span<const listener_option> listener_options() {
  return table;
}

std::vector<option> listener_flags() {
  std::vector<option> flags;
  flags.reserve(table.size());
  for (const auto& each : table)
    flags.push_back({flag_of(each), std::string{each.value}, std::string{each.help}});
  return flags;
}

listening listening_from(const arguments& given) {
  listening result;
  for (const auto& each : table)
    if (const auto flag = flag_of(each); given.has(flag))
      each.apply(result, {flag, each.value.empty() ? "true" : given.text(flag)});
  return result;
}

} // namespace mailroom::cli
