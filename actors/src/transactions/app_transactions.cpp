// The members of app that concern its database.

#include <mailroom/app.hpp>

#include "runtime.hpp"
#include "transactions/open_transaction.hpp"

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
  if (runtime_->database.may_hold_messages())
    figures.outbox = runtime_->database.outbox().status();
  if (runtime_->spool)
    figures.spool = runtime_->spool->forwarder.status();
  return figures;
}

} // namespace mailroom
