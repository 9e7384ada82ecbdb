#include "transactions/open_transaction.hpp"

#include "runtime.hpp"

#include <fmt/format.h>

namespace mailroom::detail {
namespace {

// Sends past this are written ahead of the commit, which bounds a transaction's memory.
constexpr std::size_t most_send_bytes = 4 << 20;

thread_local open_transaction* innermost = nullptr;

} // namespace

open_transaction::open_transaction(runtime& owner)
    : owner_{owner}, database_{owner.database}, loan_{database_.pool()}, outer_{innermost} {
  loan_.connect_and([](transports::user_session& session) { session.begin(); });
  innermost = this;
}

open_transaction::~open_transaction() {
  // A handler's transaction may outlive one of another app that was begun before it.
  auto** place = &innermost;
  while (*place != nullptr && *place != this)
    place = &(*place)->outer_;
  if (*place == this)
    *place = outer_;

  if (!loan_.connected())
    return;
  try {
    loan_.get().rollback();
    loan_.give_back();
  } catch (const std::exception&) {
    loan_.discard(); // Which rolls back too.
  }
}

open_transaction* open_transaction::of(const runtime& owner) {
  auto* found = innermost;
  while (found != nullptr && &found->owner_ != &owner)
    found = found->outer_;
  return found;
}

void open_transaction::refuse_inside(const runtime& owner, std::string_view call) {
  if (of(owner) != nullptr)
    throw usage_error{fmt::format("{} cannot be called inside a transaction, whose own lock it "
                                  "could wait for; call it before the transaction begins",
                                  call)};
}

template <class Call>
auto open_transaction::on_session(Call call) {
  if (doomed_)
    std::rethrow_exception(doomed_);
  try {
    return call(loan_.get());
  } catch (...) {
    doom(std::current_exception());
    loan_.discard();
    throw;
  }
}

void open_transaction::doom(std::exception_ptr cause) {
  if (!doomed_)
    doomed_ = std::move(cause);
}

transports::sql_result open_transaction::run(std::string_view sql,
                                             std::span<const transports::sql_argument> arguments) {
  return on_session([&](auto& session) { return session.run(sql, arguments); });
}

native_handle open_transaction::native() {
  return on_session([](auto& session) { return session.native(); });
}

void open_transaction::take(transports::publication sends) {
  if (doomed_)
    std::rethrow_exception(doomed_);
  for (const auto& next : sends.messages)
    send_bytes_ += next.packed().size();
  sends_.push_back(std::move(sends));
  if (send_bytes_ < most_send_bytes)
    return;
  on_session([this](auto& session) { session.stash(gathered()); });
  sends_.clear();
  send_bytes_ = 0;
  stashed_ = true;
}

std::vector<const transports::publication*> open_transaction::gathered() const {
  std::vector<const transports::publication*> all;
  all.reserve(sends_.size());
  for (const auto& next : sends_)
    all.push_back(&next);
  return all;
}

bool open_transaction::commit(transports::inbox_change* mark, const transports::step_result* step) {
  using transports::commit_result;
  const auto result = on_session([&](auto& session) {
    return session.commit({gathered(), database_.is_broker(), mark, step});
  });
  loan_.give_back();
  doom(std::make_exception_ptr(usage_error{"this transaction is over; begin another"}));
  if (result == commit_result::left_in_outbox || (stashed_ && result == commit_result::committed))
    database_.outbox().note_new_rows();
  else if (result == commit_result::committed)
    for (const auto& next : sends_)
      database_.sent().count(next.destination, next.messages.size(), 0);
  return result != commit_result::done_before;
}

} // namespace mailroom::detail
