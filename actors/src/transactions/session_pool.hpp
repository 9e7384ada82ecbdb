#pragma once

#include <mailroom/database.hpp>
#include <mailroom/settings.hpp>

#include <condition_variable>
#include <mutex>

namespace mailroom::detail {

/// The connections that users' transactions borrow. Any thread may use it.
class session_pool {
public:
  using session = std::unique_ptr<transports::user_session>;

  /// One place in the pool. Its session is discarded unless it is given back.
  class loan {
  public:
    explicit loan(session_pool& pool);
    ~loan();
    loan(const loan&) = delete;
    loan& operator=(const loan&) = delete;

    /// Makes a first call that may be repeated, connecting anew until it works or time is up.
    void connect_and(const std::function<void(transports::user_session&)>& first_call);
    /// With the time that one statement may take.
    transports::user_session& get();
    void give_back();
    void discard() { session_.reset(); }
    bool connected() const { return session_ != nullptr; }

  private:
    session_pool& pool_;
    instant connect_by_;
    session session_;
  };

  session_pool(transports::database& database, const settings& from);

private:
  transports::database& database_;
  const duration connect_timeout_;
  const duration statement_timeout_;
  const std::int64_t size_;

  std::mutex mutex_;
  std::condition_variable freed_;
  std::vector<session> idle_;
  std::int64_t on_loan_ = 0;
};

} // namespace mailroom::detail
