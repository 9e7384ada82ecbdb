#include <mailroom/fleet.hpp>

#include "runtime.hpp"

#include <mailroom/app.hpp>

namespace mailroom {

fleet::fleet(app& member) : runtime_{runtime_of(member)} {}

instance_report fleet::self() const {
  return runtime_->report();
}

std::vector<instance_report> fleet::instances() const {
  return {self()};
}

void fleet::pause(std::string_view destination, std::string_view group) const {
  runtime_->set_paused(
      {runtime_->checks.destination(destination), runtime_->checks.group(group), wall_now()}, true);
}

void fleet::resume(std::string_view destination, std::string_view group) const {
  runtime_->set_paused({runtime_->checks.destination(destination), runtime_->checks.group(group)},
                       false);
}

std::vector<paused_group> fleet::paused() const {
  return runtime_->paused();
}

} // namespace mailroom
