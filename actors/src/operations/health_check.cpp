#include "operations/health_check.hpp"

#include "connections/link.hpp"
#include "operations/figures.hpp"
#include "runtime.hpp"

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

namespace json = boost::json;
using namespace std::chrono_literals;

constexpr duration health_stays_fresh = 100ms;
constexpr duration probe_patience = 2s;

const char* up_or_down(bool is_up) {
  return is_up ? "UP" : "DOWN";
}

json::object health_entry(bool is_up, json::object details, std::string_view cause) {
  if (!cause.empty())
    details["cause"] = readable(cause);
  return {{"status", up_or_down(is_up)}, {"details", std::move(details)}};
}

} // namespace

http_response health_check::liveness() const {
  return json_response({{"status", up_or_down(!owner_.failed())}}, owner_.failed() ? 503 : 200);
}

http_response health_check::readiness() const {
  const bool is_ready = owner_.phase() == app_phase::running;
  return json_response({{"status", is_ready ? "UP" : "OUT_OF_SERVICE"}}, is_ready ? 200 : 503);
}

errand health_check::whole(bool with_causes) {
  start_probe();
  // Kept, since another request may start the next probe before this one is answered.
  const auto known = std::make_shared<std::optional<std::string>>();
  return {.answer =
              [this, with_causes, known] {
                const auto why = (*known ? *known : outage())
                                     .value_or(fmt::format("the broker has not answered within {}",
                                                           format_duration(probe_patience)));
                auto& kept = answers_.at(with_causes ? 1 : 0);
                if (steady_now() > kept.made + health_stays_fresh || kept.outage != why)
                  kept = {steady_now(), why, render(why, with_causes)};
                return kept.response;
              },
          .is_ready = [this, known] { return (*known = outage()).has_value(); },
          .patience = probe_patience};
}

void health_check::start_probe() {
  {
    const std::lock_guard lock{probe_->mutex};
    if (probe_->running_since || steady_now() < probe_->answered + health_stays_fresh)
      return;
    probe_->running_since = steady_now();
  }
  owner_.admin.push({.call =
                         [](transports::connection& broker) {
                           try {
                             broker.inspect("mailroom.health");
                           } catch (const error&) {
                             // A broker that keeps this name from us has answered.
                             if (is_passing(std::current_exception()))
                               throw;
                           }
                         },
                     .done =
                         [asked = probe_, wake = desk_.waker()](const auto& failure, const auto&) {
                           std::unique_lock lock{asked->mutex};
                           asked->running_since.reset();
                           asked->answered = steady_now();
                           asked->failure = failure ? text_of(failure) : "";
                           lock.unlock();
                           wake();
                         }});
}

std::optional<std::string> health_check::outage() {
  {
    const std::lock_guard lock{probe_->mutex};
    if (!probe_->running_since)
      return probe_->failure;
  }
  // The probe waits out an outage that its connection already knows of.
  for (const auto& next : components().components)
    if (next.path == "connections/admin" && next.state != condition::up && !next.cause.empty())
      return next.cause;
  return std::nullopt;
}

const health& health_check::components() {
  if (const auto now = steady_now(); now > components_read_ + health_stays_fresh) {
    components_ = owner_.tree().health();
    components_read_ = now;
  }
  return components_;
}

http_response health_check::render(const std::string& outage, bool with_causes) {
  const auto shown = [&](std::string_view cause) { return with_causes ? cause : ""; };
  json::object listed;
  listed["broker"] = health_entry(outage.empty(), {}, shown(outage));

  const auto findings = owner_.state.findings();
  const bool fails =
      !findings.empty() && owner_.settings.flag("mailroom.cluster.shared-state-check.fail-health");
  listed["self-check"] =
      health_entry(!fails, {{"state", findings.empty() ? "passed" : "state is not shared"}},
                   shown(fmt::format("{}", fmt::join(findings, "\n"))));

  const auto now = owner_.tree().health();
  for (const auto& next : now.components)
    listed[readable(next.path)] = health_entry(
        next.state == condition::up, {{"state", name_of(next.state)}, {"restarts", next.restarts}},
        shown(next.cause));
  const bool is_up = outage.empty() && !fails && now.up();
  return json_response({{"status", up_or_down(is_up)},
                        {"components", std::move(listed)},
                        {"groups", json::array{"liveness", "readiness"}}},
                       is_up ? 200 : 503);
}

} // namespace mailroom::detail
