#include "topology/stage.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <set>

namespace mailroom::cli {
namespace {

std::map<std::string, std::string> values_of(const settings& configured) {
  std::map<std::string, std::string> values;
  for (const auto& each : configured.describe())
    if (!each.origin.starts_with("unusable"))
      values.emplace(each.name, configured.text(each.name));
  return values;
}

void refuse_new_settings(const settings& before, const settings& after) {
  std::vector<std::pair<std::string, std::string>> differing;
  std::ranges::set_symmetric_difference(values_of(before), values_of(after),
                                        std::back_inserter(differing));
  std::set<std::string> names;
  for (const auto& [name, value] : differing)
    names.insert(name);
  if (!names.empty())
    throw usage_error{
        fmt::format("settings change only with a restart ({})", fmt::join(names, ", "))};
}

const blueprint* selected(const topology& plan, const std::string& name) {
  const auto found = std::ranges::find(plan.components, name, &blueprint::name);
  return found != plan.components.end() && found->selected ? &*found : nullptr;
}

bool has_intake(const topology& plan) {
  return std::ranges::any_of(plan.components,
                             [](const blueprint& it) { return it.selected && it.role == intake; });
}

} // namespace

stage::stage(topology plan) : plan_{std::move(plan)}, site_{plan_, site::purpose::running} {}

stage::~stage() {
  std::vector<running> all;
  all.reserve(running_.size());
  for (auto& [name, each] : running_)
    all.push_back(std::move(each));
  stop(std::move(all));
}

void stage::open_port(bool has_own_address) {
  // With intakes the server starts later, so that no client finds a path missing.
  if (has_intake(plan_)) {
    site_.door();
    return;
  }
  if (!has_own_address && std::ranges::count(plan_.components, intake, &blueprint::role) > 0)
    return log::info("the port is left to the http components; for a console, health and metrics "
                     "here, give this process a mailroom.http.address of its own");
  try {
    site_.console().start();
  } catch (const usage_error&) {
    throw;
  } catch (const error& cause) {
    if (has_own_address)
      throw;
    log::warn(fmt::format("running with no console, health or metrics: {}", cause.what()));
  }
}

void stage::prepare(bool has_own_address) {
  // A port that is taken is found out before anything else has happened.
  open_port(has_own_address);
  // Sources wait for the groups to be declared, unless a spool is there to do without the broker.
  if (!plan_.settings.text("mailroom.messaging.spool").empty())
    start_missing(plan_, intake);
  start_missing(plan_, listeners);
}

void stage::open() {
  declare_the_others(plan_);
  start_missing(plan_, sources);
  log::info(fmt::format("running {} of {} components", running_.size(), plan_.components.size()));
}

/// So that their messages are kept although their machines start later.
void stage::declare_the_others(const topology& plan) {
  for (const auto& each : plan.components) {
    const auto& group = each.listener.options.group;
    if (each.selected || each.listen.empty() || group.empty() || !each.listen_broker.empty())
      continue;
    try {
      main_app().declare(each.listen, {.group = group});
    } catch (const error& cause) {
      return log::warn(
          fmt::format("groups that run elsewhere were not declared: {}", cause.what()));
    }
  }
}

void stage::start_missing(const topology& plan, unsigned roles) {
  for (const auto& each : plan.components)
    if (each.selected && (each.role & roles) != 0 && !running_.contains(each.name))
      running_.emplace(each.name,
                       running{each.values, each.role, start_component(each, plan, site_)});
  if ((roles & intake) != 0 && has_intake(plan))
    site_.door().start();
}

void stage::stop(std::vector<running> leaving) {
  std::vector<std::future<void>> stopping;
  stopping.reserve(leaving.size());
  for (auto& each : leaving)
    stopping.push_back(std::async(std::launch::async, std::move(each.stop)));
}

void stage::switch_to(const topology& plan) {
  std::vector<running> old_intakes;
  std::vector<running> others;
  for (auto next = running_.begin(); next != running_.end();) {
    const auto* const wanted = selected(plan, next->first);
    if (wanted != nullptr && wanted->values == next->second.values) {
      ++next;
      continue;
    }
    log::info(fmt::format("{}: {}", next->first, wanted != nullptr ? "restarting" : "stopping"));
    (next->second.role == intake ? old_intakes : others).push_back(std::move(next->second));
    next = running_.erase(next);
  }
  // A listener ends before its successor starts, to keep each key's order. An intake's successor
  // takes over its path, so that no request finds it missing.
  stop(std::move(others));
  try {
    start_missing(plan, listeners);
    declare_the_others(plan);
    start_missing(plan, sources);
  } catch (...) {
    stop(std::move(old_intakes));
    throw;
  }
  stop(std::move(old_intakes));
}

void stage::change_to(topology plan) {
  refuse_new_settings(plan_.settings, plan.settings);
  if (has_intake(plan))
    site_.door();
  try {
    switch_to(plan);
  } catch (const error&) {
    switch_to(plan_);
    throw;
  }
  plan_ = std::move(plan);
  log::info(fmt::format("the edit is applied: running {} of {} components", running_.size(),
                        plan_.components.size()));
}

} // namespace mailroom::cli
