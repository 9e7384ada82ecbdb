// The app's calls for shared state.

#include <mailroom/app.hpp>

#include "runtime.hpp"
#include "state/names.hpp"

namespace mailroom {

std::shared_ptr<detail::cache_core> app::open_cache(std::string_view name) {
  return detail::open_cache(runtime_->state, name);
}

std::shared_ptr<detail::mirror_core> app::open_mirror(std::string_view name) {
  return detail::open_mirror(runtime_->state, name);
}

sessions app::sessions() {
  return detail::open_sessions(runtime_->state);
}

revocations app::revocations(std::string_view name) {
  return detail::open_revocations(runtime_->state, name);
}

rate_limiter app::rate_limiter(std::string_view name, const limit_options& options) {
  return detail::open_limiter(runtime_->state, name, options);
}

quota app::quota(std::string_view name, const quota_options& options) {
  return detail::open_quota(runtime_->state, name, options);
}

lock app::lock(std::string_view name) {
  auto& state = runtime_->state;
  auto key = detail::checked_name("lock", name);
  auto& site =
      state.use({"a lock", "every replica can hold it at once", true, detail::kept_in::lock_store});
  return {state.leases(site), state.space("lock", "all"), std::move(key),
          settings().time("mailroom.lock.lease")};
}

schedule app::add_schedule(std::string_view name, const schedule_options& options,
                           std::function<void(const firing&)> run) {
  return runtime_->state.schedules.add(name, options, std::move(run));
}

events app::events() {
  return {detail::open_events(runtime_->state), max_depth()};
}

const std::string& app::instance_id() const {
  return runtime_->state.instance_id();
}

} // namespace mailroom
