#pragma once

#include "transactions/session_pool.hpp"

#include <mailroom/transaction.hpp>

namespace mailroom::detail {

class app_database;

/// A user's transaction from its beginning to its end, on the thread that began it. It rolls back
/// unless it is committed.
class open_transaction final : public send_sink {
public:
  explicit open_transaction(runtime& owner);
  ~open_transaction() override;

  /// The app's transaction on this thread, which every send here joins, or null.
  static open_transaction* of(const runtime& owner);
  /// For calls that could wait on the transaction's own locks.
  static void refuse_inside(const runtime& owner, std::string_view call);

  mailroom::transaction& facade() { return facade_; }
  transports::sql_result run(std::string_view sql,
                             std::span<const transports::sql_argument> arguments);
  native_handle native();
  void take(transports::publication sends) override;
  /// From now on it can only roll back.
  void doom(std::exception_ptr cause);

  /// False, and rolled back, if the mark or the step was already there.
  bool commit(transports::inbox_change* mark = nullptr,
              const transports::step_result* step = nullptr);

private:
  template <class Call>
  auto on_session(Call call);
  std::vector<const transports::publication*> gathered() const;

  runtime& owner_;
  app_database& database_;
  session_pool::loan loan_;
  open_transaction* outer_; // Another app's.
  mailroom::transaction facade_{owner_, *this};
  // Written last, when the user's locks are held, so that their order is the order of commits.
  std::vector<transports::publication> sends_;
  std::size_t send_bytes_ = 0;
  bool stashed_ = false;
  std::exception_ptr doomed_;
};

} // namespace mailroom::detail
