#include "transactions/session_pool.hpp"

#include <mailroom/backoff.hpp>

#include <fmt/format.h>

#include <thread>

namespace mailroom::detail {

using namespace std::chrono_literals;

session_pool::session_pool(transports::database& database, const settings& from)
    : database_{database}, connect_timeout_{from.time("mailroom.messaging.timeout")},
      statement_timeout_{from.time("mailroom.db.timeout")},
      size_{from.integer("mailroom.db.pool-size")} {}

session_pool::loan::loan(session_pool& pool)
    : pool_{pool}, connect_by_{steady_now() + pool.connect_timeout_} {
  std::unique_lock lock{pool_.mutex_};
  if (!pool_.freed_.wait_until(lock, connect_by_, [this] { return pool_.on_loan_ < pool_.size_; }))
    throw unavailable{fmt::format("all {} database connections stayed in use for {}; shorten the "
                                  "transactions, or raise mailroom.db.pool-size",
                                  pool_.size_, format_duration(pool_.connect_timeout_))};
  ++pool_.on_loan_;
  if (!pool_.idle_.empty()) {
    session_ = std::move(pool_.idle_.back());
    pool_.idle_.pop_back();
  }
}

session_pool::loan::~loan() {
  session_.reset();
  const std::lock_guard lock{pool_.mutex_};
  --pool_.on_loan_;
  pool_.freed_.notify_one();
}

void session_pool::loan::connect_and(
    const std::function<void(transports::user_session&)>& first_call) {
  constexpr backoff reconnecting{.first = 5ms, .most = 500ms};
  for (int failures = 1;; ++failures) {
    try {
      if (!session_)
        session_ = pool_.database_.open_session(connect_by_);
      session_->set_deadline(connect_by_);
      return first_call(*session_);
    } catch (const needs_repair&) {
      throw;
    } catch (const unavailable&) {
      session_.reset();
      const auto next_try = steady_now() + reconnecting.after(failures);
      if (next_try >= connect_by_)
        throw;
      std::this_thread::sleep_until(next_try);
    }
  }
}

transports::user_session& session_pool::loan::get() {
  session_->set_deadline(steady_now() + pool_.statement_timeout_);
  return *session_;
}

void session_pool::loan::give_back() {
  const std::lock_guard lock{pool_.mutex_};
  pool_.idle_.push_back(std::move(session_));
}

} // namespace mailroom::detail
