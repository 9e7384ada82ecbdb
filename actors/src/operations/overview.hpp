#pragma once

#include "operations/rates.hpp"

#include <mailroom/settings.hpp>
#include <mailroom/status_report.hpp>

namespace mailroom::detail {

/// The whole deployment, as far as it is known.
struct deployment_view {
  std::string served_by;
  std::optional<timestamp> sampled{}; // When `status` was true.
  status_report status{};
  std::string error{}; // Why there is no later one.
  std::vector<instance_report> instances{};
  flows rates{};
};

/// The object of `/api/overview`, but for its `now`.
std::string overview_json(const deployment_view& view, const settings& configured);
/// Leaves out the groups in which nothing waits or happens.
std::vector<history_point> history_points(const deployment_view& view);

} // namespace mailroom::detail
