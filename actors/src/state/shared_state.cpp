#include "state/shared_state.hpp"

#include "state/lease.hpp"
#include "state/names.hpp"
#include "state/push_hub.hpp"

#include <mailroom/error.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace mailroom::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto kv_setting = "mailroom.kv.url";
constexpr auto database_setting = "mailroom.db.url";

bool is_local(const url& address) {
  return address.scheme == "memory" || address.scheme == "sqlite";
}

std::optional<url> database_of(const settings& from) {
  try {
    return from.address(database_setting);
  } catch (const usage_error&) {
    return std::nullopt; // A Spring data source that we cannot use.
  }
}

/// Why there seem to be several replicas. HOSTNAME is set nearly everywhere, so it tells nothing.
std::optional<std::string> hint_of_replicas() {
  for (const auto* name : {"KUBERNETES_SERVICE_HOST", "POD_NAME"})
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0')
      return fmt::format("{} is set, so there may be several replicas", name);
  return std::nullopt;
}

/// Steps that wait for the store, and are in no great hurry.
struct upkeep_steps {
  instant run() {
    std::unique_lock lock{mutex};
    const auto all = steps;
    lock.unlock();
    auto next = instant::max();
    for (const auto& step : all)
      next = std::min(next, step());
    return next;
  }

  std::mutex mutex;
  std::vector<std::function<instant()>> steps;
  chore actor;
};

} // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

shared_state::placement shared_state::placement_of(kept_in place) const {
  if (place == kept_in::lock_store)
    if (const auto database = database_of(settings); database && !is_local(*database))
      return {"db-state", database_setting, *database};
  if (place == kept_in::session_store) {
    constexpr auto setting = "mailroom.session.store";
    const auto store = settings.text(setting);
    if (store == "memory")
      return {"sessions", setting, parse_url("memory:")};
    if (store == "db")
      return {"db-state", database_setting, settings.address(database_setting)};
    if (store == "redis" && !settings.address(kv_setting).scheme.starts_with("redis"))
      throw usage_error{fmt::format("{} is redis, but {} is not a Redis URL; set that, or "
                                    "spring.data.redis.host",
                                    setting, kv_setting)};
  }
  return {"kv", kv_setting, settings.address(kv_setting)};
}

shared_state::site& shared_state::use(const feature& used) {
  const std::lock_guard lock{mutex_};
  if (const auto known = used_.find(used.name); known != used_.end())
    return *known->second.at;

  const auto [id, setting, address] = placement_of(used.place);
  const auto is_default = [this](std::string_view name) {
    return settings.describe(name).origin == "default";
  };
  if (const auto broker = settings.address("mailroom.messaging.url");
      used.must_be_shared && !is_local(broker) && is_local(address) && is_default(setting) &&
      is_default(database_setting))
    throw usage_error{fmt::format("the store of {} must be shared by all replicas, but beside '{}' "
                                  "it would be a local file; set {}",
                                  used.name, broker.redacted, setting)};

  auto at = std::ranges::find(sites_, address.redacted,
                              [](const site& each) { return each.address.redacted; });
  if (at == sites_.end()) {
    auto store = host_.open(address, setting);
    if (store->kv() == nullptr)
      throw usage_error{fmt::format("'{}' cannot keep shared state; set {} to a redis://, "
                                    "postgres://, mysql://, sqlite: or memory: URL",
                                    address.redacted, setting)};
    at = sites_.insert(at, {id, address, std::move(store)});
  }
  const usage added{used, setting, &*at};
  if (checks_)
    check(added);
  used_.emplace(used.name, added);
  return *at;
}

void shared_state::check() {
  const std::lock_guard lock{mutex_};
  if (checks_)
    return;
  for (const auto& [name, each] : used_)
    check(each);
  checks_ = true;
}

void shared_state::check(const usage& one) {
  const auto mode = settings.text("mailroom.cluster.shared-state-check.mode");
  if (mode == "off" || !is_local(one.at->address))
    return;
  constexpr auto count_setting = "mailroom.cluster.replicas";
  const auto replicas = settings.integer(count_setting);
  const auto reason = replicas > 1 ? fmt::format("{} is {}", count_setting, replicas)
                      : settings.describe(count_setting).origin == "default" ? hint_of_replicas()
                                                                             : std::nullopt;
  if (!reason)
    return;
  const auto finding = fmt::format(
      "{}, but the store of {} is '{}', which other hosts cannot see: {}; set {} to one that all "
      "replicas share",
      *reason, one.used.name, one.at->address.redacted, one.used.if_not_shared, one.setting);
  if (mode == "fail" || (mode == "auto" && replicas > 1))
    throw usage_error{finding};
  log::warn(finding);
  findings_.push_back(finding);
  if (settings.flag("mailroom.cluster.shared-state-check.fail-health") &&
      !std::exchange(has_failed_health_, true))
    add_fault(host_.tree(), supervisor(), "self-check", finding);
}

std::vector<std::string> shared_state::findings() {
  const std::lock_guard lock{mutex_};
  return findings_;
}

void shared_state::stop() {
  schedules.stop();
  std::unique_lock lock{mutex_};
  const auto actions = std::exchange(at_stop_, {});
  lock.unlock();
  for (const auto& action : actions)
    action();
}

void shared_state::close() {
  std::unique_lock lock{mutex_};
  auto actions = std::exchange(before_closing_, {});
  lock.unlock();
  // In reverse, so that a link outlasts those who use it.
  for (; !actions.empty(); actions.pop_back())
    actions.back()();
}

const std::string& shared_state::instance_id() {
  const std::lock_guard lock{mutex_};
  if (instance_id_.empty())
    instance_id_ = fmt::format("{}-{}-{}", host_name(), ::getpid(), random_token(4));
  return instance_id_;
}

const std::string& shared_state::sender() {
  if (sender_.empty())
    sender_ = random_token(8);
  return sender_;
}

const std::string& shared_state::supervisor() {
  if (supervisor_.empty()) {
    add_supervisor(host_.tree(), "state");
    supervisor_ = "state";
  }
  return supervisor_;
}

std::string shared_state::space(std::string_view kind, std::string_view name) {
  const std::lock_guard lock{mutex_};
  if (!namespace_)
    namespace_ = escaped(settings.text("mailroom.kv.namespace"));
  return fmt::format("{}/{}/{}", *namespace_, kind, name);
}

std::shared_ptr<store_link> shared_state::link(site& at, const std::string& id) {
  return one<store_link>("link " + id, [&] {
    const auto database = database_of(settings);
    const bool shares_file =
        at.address.scheme == "sqlite" && database && database->redacted == at.address.redacted;
    auto made = std::make_shared<store_link>(store_link::setup{
        at.store, at.address.redacted, sender(), settings.time("mailroom.kv.timeout"),
        static_cast<std::size_t>(settings.integer("mailroom.limits.payload")),
        shares_file ? host_.in_transaction : [] { return false; }, [this] { check(); }});
    made->start(host_.tree(), id);
    before_closing([made] { made->close(); });
    return made;
  });
}

std::shared_ptr<lease_keeper> shared_state::leases(site& at) {
  return one<lease_keeper>("leases " + at.id, [&] {
    auto made = std::make_shared<lease_keeper>(entries(at), instance_id());
    made->start(host_.tree(), supervisor(), at.id + "-leases");
    before_closing([made] { made->close(); });
    return made;
  });
}

std::shared_ptr<push_hub> shared_state::pushes(site& at) {
  return one<push_hub>("pushes " + at.id, [&] {
    auto made =
        std::make_shared<push_hub>(at.store, sender(), settings.time("mailroom.kv.timeout"));
    before_closing([made] { made->close(); });
    return made;
  });
}

void shared_state::await_first_answers(site& at, const std::string& space) {
  const auto used = entries(at);
  used->await_first_answer();
  if (!used->is_locked_by_caller())
    pushes(at)->await_first_answer(space);
}

chore shared_state::start_chore(chore_spec spec) {
  const std::lock_guard lock{mutex_};
  spec.parent = supervisor();
  return detail::start_chore(host_.tree(), spec);
}

std::function<void()> shared_state::look_after(std::function<instant()> step) {
  const auto shared = one<upkeep_steps>("upkeep", [this] {
    auto made = std::make_shared<upkeep_steps>();
    made->actor = start_chore({.id = "upkeep",
                               .stop_within = settings.time("mailroom.kv.timeout") + 1s,
                               .step = [made] { return made->run(); }});
    return made;
  });
  const std::lock_guard lock{shared->mutex};
  shared->steps.push_back(std::move(step));
  shared->actor.wake();
  return shared->actor.wake;
}

void shared_state::at_stop(std::function<void()> action) {
  const std::lock_guard lock{mutex_};
  at_stop_.push_back(std::move(action));
}

void shared_state::before_closing(std::function<void()> action) {
  const std::lock_guard lock{mutex_};
  before_closing_.push_back(std::move(action));
}

} // namespace mailroom::detail
