#include <mailroom/fleet.hpp>

#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/app.hpp>

namespace mailroom {
namespace {

void give_order(detail::runtime& owner, std::string_view destination, std::string_view group,
                bool paused) {
  detail::open_transaction::refuse_inside(owner, paused ? "pause" : "resume");
  owner.fleet.order(owner.checks.destination(destination), owner.checks.group(group), paused);
}

} // namespace

fleet::fleet(app& member) : runtime_{runtime_of(member)} {}

instance_report fleet::self() const {
  return runtime_->report();
}

std::vector<instance_report> fleet::instances() const {
  auto own = self();
  auto all = runtime_->roll_call.present();
  std::erase_if(all, [&](const instance_report& other) { return other.id == own.id; });
  const auto place = std::ranges::lower_bound(all, own.id, {}, &instance_report::id);
  all.insert(place, std::move(own));
  return all;
}

void fleet::pause(std::string_view destination, std::string_view group) const {
  give_order(*runtime_, destination, group, true);
}

void fleet::resume(std::string_view destination, std::string_view group) const {
  give_order(*runtime_, destination, group, false);
}

std::vector<paused_group> fleet::paused() const {
  return runtime_->fleet.paused();
}

} // namespace mailroom
