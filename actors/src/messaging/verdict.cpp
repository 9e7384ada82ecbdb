#include "messaging/verdict.hpp"

#include "connections/link.hpp"

#include <mailroom/dead_letters.hpp>
#include <mailroom/delivery.hpp>
#include <mailroom/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;
using transports::outcome;

/// At most 1 KiB, and never half a character.
std::string cut_error(std::string_view text) {
  auto size = std::min<std::size_t>(text.size(), 1024);
  while (size > 1020 && size < text.size() &&
         (static_cast<unsigned char>(text[size]) & 0xc0) == 0x80)
    --size;
  return std::string{text.substr(0, size)};
}

bool filter_allows(const listener_terms& terms, const std::exception& thrown) {
  try {
    return !terms.is_retried || terms.is_retried(thrown);
  } catch (...) {
    return true;
  }
}

} // namespace

setback classify(const std::exception_ptr& thrown, const listener_terms& terms, int attempt) {
  using enum setback::kind;
  try {
    std::rethrow_exception(thrown);
  } catch (const reject& cause) {
    return {rejected, cut_error(cause.what())};
  } catch (const retry_after& cause) {
    return {postponed, {}, std::clamp<duration>(cause.wait(), 0ms, unlimited)};
  } catch (const throttled& cause) {
    return {retried, cut_error(cause.what()), std::clamp<duration>(cause.wait(), 0ms, unlimited)};
  } catch (const unavailable& cause) {
    return {postponed, cut_error(cause.what()), std::max(terms.backoff.after(attempt), 100ms)};
  } catch (const std::exception& cause) {
    return {filter_allows(terms, cause) ? retried : hopeless, cut_error(cause.what())};
  } catch (...) {
    return {retried, text_of(thrown)};
  }
}

verdict judge(const job& over, const listener_terms& terms, instant now) {
  const auto& history = over.leased.history;
  const auto as = [&](outcome result, int attempt, duration wait = {}) {
    return transports::settlement{over.leased.receipt, result, attempt, history.deaths, wait};
  };
  if (over.stage == job::phase::expired)
    return {as(outcome::expired, history.attempt)};
  if (over.stage == job::phase::released)
    return {as(outcome::release, history.attempt)};
  if (!over.failure && !over.gave_up)
    return {as(outcome::done, history.attempt)};

  const bool timed_out = over.interrupted == job::interruption::timeout;
  auto cause = over.failure ? *over.failure : setback{setback::kind::retried, {}};
  if (cause.is == setback::kind::postponed)
    return {as(outcome::retry, history.attempt, cause.wait), false, cause.text};

  // Not the message's fault; and without its lease, this holder has no say in its fate.
  const bool cut_short = over.ended_in_shutdown || (over.gave_up && !timed_out);
  if (now > over.lease_until.load() || (cut_short && cause.is != setback::kind::rejected))
    return {as(outcome::release, history.attempt)};

  if (timed_out && cause.is != setback::kind::rejected)
    cause.text = cut_error(fmt::format("timed out after {}{}{}", format_duration(*terms.timeout),
                                       cause.text.empty() ? "" : ": ", cause.text));
  if (cause.text.empty())
    cause.text = "the handler failed and gave no reason";
  const bool has_attempts =
      terms.max_attempts == int{unlimited} || history.attempt < terms.max_attempts;
  if (cause.is != setback::kind::retried || !has_attempts)
    return {as(outcome::done, history.attempt), true, cause.text};
  return {as(outcome::retry, std::min(history.attempt, int{unlimited} - 1) + 1,
             std::max(cause.wait, terms.backoff.after(history.attempt))),
          false, cause.text};
}

message as_dead_letter(const message& failed, std::string_view why, std::string_view group,
                       message_builder& dead_letters) {
  auto headers = failed.headers();
  headers.insert_or_assign(std::string{error_header}, why);
  headers.insert_or_assign(std::string{origin_header}, failed.destination());
  headers.insert_or_assign(std::string{group_header}, group);
  return dead_letters.build({.id = failed.id(),
                             .key = failed.key(),
                             .payload = failed.payload(),
                             .headers = &headers,
                             .priority = failed.priority()});
}

} // namespace mailroom::detail
