#pragma once

#include "transactions/session_pool.hpp"
#include "transactions/sweeper.hpp"

namespace mailroom::detail {

/// The database of `mailroom.db.url`. It is opened when first needed, so a program that never uses
/// it neither makes a file nor has to link its engine. Any thread may use it.
class app_database {
public:
  app_database(const settings& from, std::shared_ptr<transports::transport> broker,
               send_tally& sent, std::function<supervision_tree&()> tree);

  // Each of these throws usage_error if the database cannot be opened.
  const std::shared_ptr<transports::transport>& transport() { return opened().transport; }
  session_pool& pool();
  sweeper& outbox() { return opened().outbox; }
  bool is_broker() { return transport() == broker_; }

  /// Whether an outbox may be there, written by any process, for this app's broker.
  bool may_hold_messages();
  /// Throws usage_error if the replicas of this app would each have a file of their own.
  void require_shared(std::string_view feature);
  void flush();
  /// Of the outbox. It opens nothing.
  std::optional<outbox_status> last_seen();
  send_tally& sent() const { return sent_; }

private:
  struct parts {
    parts(const std::shared_ptr<transports::transport>& database, const app_database& owner)
        : transport{database}, pool{*database->database(), owner.settings_},
          outbox{owner.tree_(),
                 {"outbox", database, owner.broker_, owner.settings_, &owner.sent_}} {}

    std::shared_ptr<transports::transport> transport;
    session_pool pool;
    sweeper outbox;
  };

  parts& opened();
  bool is_default_file() const;

  const settings settings_;
  const std::shared_ptr<transports::transport> broker_;
  send_tally& sent_;
  const std::function<supervision_tree&()> tree_;
  std::mutex mutex_;
  std::unique_ptr<parts> parts_;
};

} // namespace mailroom::detail
