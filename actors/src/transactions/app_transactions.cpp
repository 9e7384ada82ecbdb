// The members of app that concern its database.

#include <mailroom/app.hpp>

#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom {
namespace {

class adopted_connection final : public detail::send_sink {
public:
  adopted_connection(std::shared_ptr<transports::transport> database, native_handle connection)
      : database_{std::move(database)}, connection_{connection} {}

  void take(transports::publication sends) override {
    database_->database()->stash_through(connection_, sends);
  }

private:
  std::shared_ptr<transports::transport> database_;
  native_handle connection_;
};

} // namespace

void app::run_transaction(const std::function<void(mailroom::transaction&)>& work) {
  if (auto* outer = detail::open_transaction::of(*runtime_)) {
    try {
      return work(outer->facade());
    } catch (...) {
      // Half of the inner work cannot be undone by itself.
      outer->doom(std::current_exception());
      throw;
    }
  }
  detail::open_transaction opened{*runtime_};
  work(opened.facade());
  opened.commit();
}

outbox app::adopt(native_handle connection) {
  auto& database = runtime_->database;
  database.transport()->database()->adopt(connection, steady_now() + runtime_->sends.timeout());
  database.outbox().expect_rows();
  return {*runtime_, std::make_shared<adopted_connection>(database.transport(), connection)};
}

unsent_status app::unsent() {
  unsent_status figures;
  auto& database = runtime_->database;
  try {
    if (database.may_hold_messages())
      figures.outbox = database.outbox().status();
  } catch (const unavailable& failure) {
    // It must not hide the spool, which is deepest in an outage. The broker tells of its own.
    if (!database.is_broker())
      log::warn(fmt::format("cannot look at the outbox: {}", failure.what()));
  }
  if (runtime_->spool)
    figures.spool = runtime_->spool->forwarder.status();
  return figures;
}

} // namespace mailroom
