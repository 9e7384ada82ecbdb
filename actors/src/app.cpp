#include <mailroom/caf.hpp>

#include "messaging/dispatcher.hpp"
#include "runtime.hpp"
#include "stop_signals.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/console.hpp>
#include <mailroom/log.hpp>

#include <fmt/format.h>

#include <map>

namespace mailroom {

using namespace std::chrono_literals;

app::app() : app{mailroom::settings{}} {}

app::app(int argc, const char* const* argv) : app{mailroom::settings{argc, argv}} {}

app::app(const mailroom::settings& settings)
    : runtime_{std::make_shared<detail::runtime>(settings)} {}

app::~app() {
  if (runtime_->close())
    return;
  // A thread cannot be killed, so all that a stuck one may still use is kept for good.
  static std::mutex mutex;
  static auto* const kept =
      std::make_unique<std::vector<std::shared_ptr<detail::runtime>>>().release();
  const std::lock_guard lock{mutex};
  kept->push_back(runtime_);
}

const settings& app::settings() const {
  return runtime_->settings;
}

std::size_t app::max_depth() const {
  return runtime_->checks.json_depth();
}

listener app::add_listener(std::string_view destination, const listen_options& options,
                           std::size_t batch_size, detail::handler handler) {
  detail::listener_terms terms{destination, options, batch_size, settings(),
                               runtime_->capabilities};
  if (terms.rate)
    terms.take_room = detail::open_group_limit(
        runtime_->state, terms.group().destination + "/" + terms.group().name, options.rate);
  return runtime_->add_listener(std::make_shared<detail::dispatcher>(std::move(terms)),
                                std::move(handler));
}

void app::start_request(std::string_view destination, std::string_view payload,
                        const request_options& options, reply_callback then,
                        detail::patience waits) {
  runtime_->requests.start(destination, payload, options, std::move(then), waits);
}

void app::intercept(interceptor added) {
  runtime_->interceptors.add(std::move(added));
}

void app::start() {
  detail::serve_console_if_set(*this);
  runtime_->start();
}

void app::stop() {
  if (!detail::on_worker_thread)
    detail::open_transaction::refuse_inside(*runtime_, "stop");
  runtime_->stop();
}

void app::request_stop() {
  runtime_->request_stop(settings().time("mailroom.shutdown.timeout"));
}

int app::run(const std::function<bool()>& until) {
  detail::open_transaction::refuse_inside(*runtime_, "run");
  const detail::stop_signals signals;
  int status = 0;
  try {
    if (!runtime_->stop_requested())
      start();
    while (signals.count() == 0 && !runtime_->stop_requested() && !(until && until()))
      detail::stop_signals::wait(until ? 20ms : 500ms);
  } catch (const std::exception& failure) {
    log::error(failure.what());
    status = dynamic_cast<const usage_error*>(&failure) != nullptr ? 2 : 1;
  }

  request_stop();
  while (signals.count() < 2 && !runtime_->drained_by(steady_now() + 20ms)) {
  }
  if (signals.count() >= 2)
    runtime_->request_stop(500ms);
  stop();
  return runtime_->failed() ? 1 : status;
}

void app::declare(std::string_view destination, const declare_options& options) {
  detail::open_transaction::refuse_inside(*runtime_, "declare");
  const transports::group_spec group{.destination = runtime_->checks.destination(destination),
                                     .name = runtime_->checks.group(options.group),
                                     .from = options.from,
                                     .unnamed = options.group.empty()};
  runtime_->admin.call([&](transports::connection& broker) { broker.declare({&group, 1}); });
}

bool app::forget(std::string_view destination, std::string_view group) {
  detail::open_transaction::refuse_inside(*runtime_, "forget");
  const auto from = runtime_->checks.destination(destination);
  const auto name = runtime_->checks.group(group);
  runtime_->await_declarations();
  bool existed = false;
  runtime_->admin.call(
      [&](transports::connection& broker) { existed = broker.forget(from, name); });
  runtime_->drop_counts(from, name);
  return existed;
}

dead_letters app::dead_letters(std::string_view destination) {
  return {runtime_, runtime_->checks.destination(destination)};
}

std::vector<destination_status> app::status() {
  std::vector<destination_status> stored;
  runtime_->admin.call([&](transports::connection& broker) { stored = broker.inspect({}); });
  return detail::with_dead_counts(std::move(stored));
}

std::vector<destination_status> detail::with_dead_counts(std::vector<destination_status> stored) {
  std::map<std::string, destination_status> named;
  // By name, an origin comes before its dead letters.
  for (auto& next : stored) {
    const auto& name = next.name;
    if (name == fleet_destination)
      continue;
    if (holds_dead_letters(name)) {
      const auto origin = name.substr(0, name.size() - dead_letter_suffix.size());
      named.try_emplace(origin, destination_status{origin, 0}).first->second.dead = next.kept;
    }
    next.dead = 0;
    if (!holds_dead_letters(name) || !next.groups.empty())
      named.emplace(name, next);
  }

  std::vector<destination_status> all;
  all.reserve(named.size());
  for (auto& [name, figures] : named)
    all.push_back(std::move(figures));
  return all;
}

health app::health() const {
  return runtime_->tree().health();
}

std::string app::migrate() {
  detail::open_transaction::refuse_inside(*runtime_, "migrate");
  const auto broker = settings().address("mailroom.messaging.url").redacted;
  std::vector<std::string> migrated;
  // Connecting applies the schema.
  if (!runtime_->schema_script().empty()) {
    runtime_->admin.call([](transports::connection&) {});
    migrated.push_back(broker);
  }
  if (auto& database = runtime_->database; database.may_hold_messages() && !database.is_broker()) {
    database.transport()->connect(steady_now() + runtime_->admin.timeout(), {});
    migrated.push_back(settings().address("mailroom.db.url").redacted);
  }
  if (migrated.empty())
    return fmt::format("'{}' has no tables, so there is nothing to migrate", broker);
  return fmt::format("the schema of '{}' is up to date", fmt::join(migrated, "' and '"));
}

std::string app::schema_script() const {
  auto script = runtime_->schema_script();
  return script.empty() && runtime_->database.may_hold_messages()
             ? runtime_->database.transport()->schema_script()
             : script;
}

supervision_tree& tree_of(app& owner) {
  return owner.runtime_->tree();
}

child_ref supervise(app& owner, child_spec child) {
  auto path = "actors/" + child.id;
  tree_of(owner).add("actors", std::move(child));
  return tree_of(owner).find(std::move(path));
}

} // namespace mailroom
