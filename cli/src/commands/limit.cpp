#include "command.hpp"
#include "io/output.hpp"

#include <mailroom/app.hpp>

#include <fmt/core.h>

#include <sysexits.h>

namespace mailroom::cli {
namespace {

[[noreturn]] void report_outage(const app& owner) {
  for (const auto& part : owner.health().components)
    if (part.state != condition::up)
      throw unavailable{part.cause};
  throw unavailable{"the store did not answer; check it, or raise mailroom.kv.timeout"};
}

int limit(const arguments& given) {
  if (!given.has("--rate"))
    throw usage_error{"limit needs --rate, such as --rate 5/1m"};
  const auto cost = given.integer("--cost", 0, INT64_MAX).value_or(1);
  app owner{given.settings()};
  // What one short process counted alone would limit nothing.
  const limit_options options{.rate = given.text("--rate"),
                              .outage = on_outage::deny,
                              .timeout = owner.settings().time("mailroom.kv.timeout")};
  const auto decision =
      owner.rate_limiter(given.operands[0], options).check(given.operands[1], cost);
  if (decision.degraded)
    report_outage(owner);
  print(fmt::format("{} remaining={} retry_after_ms={}\n", decision ? "allowed" : "denied",
                    decision.remaining, decision.retry_after.count()));
  return decision ? exit_success : EX_TEMPFAIL;
}

} // namespace

command limit_command() {
  return {
      .name = "limit",
      .summary = "Count a use of a rate limit that all replicas share",
      .operands = {"NAME", "KEY"},
      .options = {{"--rate", "RATE", "Such as 5/1m; required"},
                  {"--cost", "N", "Count N uses; 0 only looks"}},
      .notes = "Exit 0 is allowed, and 75 denied.",
      .example = {"mailroom limit logins ada --rate 5/1m"},
      .run = limit,
  };
}

} // namespace mailroom::cli
