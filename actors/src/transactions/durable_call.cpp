#include "transactions/durable_call.hpp"

#include "runtime.hpp"

#include <mailroom/log.hpp>

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

constexpr std::size_t longest_name = 200;

[[noreturn]] void refuse_both() {
  throw usage_error{"a delivery's transaction commits when its handler returns, so it cannot also "
                    "be deferred; use app.transaction where the work finishes"};
}

} // namespace

transaction& durable_call::transaction() {
  if (deferred_)
    refuse_both();
  if (!transaction_) {
    open_transaction::refuse_inside(owner_, "delivery.transaction()");
    used_ = true;
    transaction_.emplace(owner_);
  }
  return transaction_->facade();
}

void durable_call::refuse_with_defer() {
  if (transaction_)
    refuse_both();
  used_ = deferred_ = true;
}

std::size_t durable_call::json_depth() const {
  return owner_.checks.json_depth();
}

std::string durable_call::step(const job& current, std::string_view name,
                               const std::function<std::string()>& run) {
  open_transaction::refuse_inside(owner_, "delivery.step()");
  if (name.empty() || name.size() > longest_name)
    throw usage_error{fmt::format("a step's name must have 1 to {} characters", longest_name)};
  used_ = true;
  if (!step_owner_)
    load_steps(current);
  if (steps_reached_.contains(name))
    throw usage_error{fmt::format("the step '{}' is reached twice, and would be skipped the second "
                                  "time; give each step a name of its own",
                                  name)};

  if (!stored_steps_.contains(name)) {
    std::string result;
    try {
      result = run();
      // A transaction that the step began commits with its result.
      if (!transaction_)
        transaction_.emplace(owner_);
      const transports::step_result done{*step_owner_, name, result};
      const bool first = transaction_->commit(nullptr, &done);
      transaction_.reset();
      // Otherwise a peer that took the message over was quicker, and its result stands.
      if (!first)
        load_steps(current);
    } catch (...) {
      transaction_.reset();
      throw;
    }
    stored_steps_.try_emplace(std::string{name}, std::move(result));
  }
  steps_reached_.emplace(name);
  return stored_steps_.find(name)->second;
}

void durable_call::load_steps(const job& current) {
  owner_.database.require_shared("delivery.step()");
  // Duplicates share their steps, so one resumes where another failed.
  const auto& received = current.body();
  const auto key = keys_.change_for(received, {}).key;
  const bool by_header = key.data() != received.id().data() && key.size() <= longest_name;
  transports::step_owner whose{
      terms_.group().destination, terms_.group().name,
      fmt::format("{}{}", by_header ? 'h' : 'i', by_header ? key : received.id())};
  session_pool::loan loan{owner_.database.pool()};
  loan.connect_and([&](auto& session) { stored_steps_ = session.load_steps(whose); });
  loan.give_back();
  step_owner_ = std::move(whose);
}

void durable_call::commit(const job& current) {
  // Its message comes back, so what it did so far must not stay.
  if (current.stop.stop_requested())
    return;
  if (transaction_) {
    auto mark = keys_.change_for(current.body(), transports::inbox_action::mark);
    transaction_->commit(terms_.subscription->deduplicate_by ? &mark : nullptr);
    transaction_.reset();
  }
  if (!step_owner_ || deferred_)
    return;
  try {
    session_pool::loan loan{owner_.database.pool()};
    loan.connect_and([this](auto& session) { session.finish_steps(*step_owner_); });
    loan.give_back();
  } catch (const unavailable& failure) {
    log::debug(failure.what()); // The steps are only kept longer.
  }
}

void durable_call::reset() {
  used_ = deferred_ = false;
  transaction_.reset();
  step_owner_.reset();
  stored_steps_.clear();
  steps_reached_.clear();
}

} // namespace mailroom::detail
