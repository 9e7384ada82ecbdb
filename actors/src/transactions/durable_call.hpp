#pragma once

#include "messaging/job.hpp"
#include "messaging/listener_terms.hpp"
#include "transactions/inbox_key.hpp"
#include "transactions/open_transaction.hpp"

#include <set>

namespace mailroom::detail {

/// What one worker's current call of a handler does in the database: its transaction and its steps.
class durable_call {
public:
  durable_call(runtime& owner, const listener_terms& terms)
      : owner_{owner}, keys_{*terms.subscription}, terms_{terms} {}

  mailroom::transaction& transaction();
  void refuse_with_defer();
  /// The stored result, which `run` gives if the step has not been done.
  std::string step(const job& current, std::string_view name,
                   const std::function<std::string()>& run);
  std::size_t json_depth() const;

  /// Runs the handler. What it did is committed if it returns, and rolled back otherwise.
  template <class Handler>
  void around(job& current, Handler&& handler) {
    try {
      handler();
      if (used_)
        commit(current);
    } catch (...) {
      reset();
      throw;
    }
    if (used_)
      reset();
  }

private:
  void commit(const job& current);
  void load_steps(const job& current);
  void reset();

  runtime& owner_;
  const inbox_key keys_;
  const listener_terms& terms_;
  bool used_ = false;
  bool deferred_ = false;
  std::optional<open_transaction> transaction_;
  std::optional<transports::step_owner> step_owner_;
  std::map<std::string, std::string, std::less<>> stored_steps_;
  std::set<std::string, std::less<>> steps_reached_;
};

} // namespace mailroom::detail
