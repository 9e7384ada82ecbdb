#pragma once

#include <mailroom/duration.hpp>
#include <mailroom/message.hpp>

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

namespace mailroom {

namespace detail {

class dispatcher;
struct job;

/// Takes an exception, a pointer to one, or just its text.
template <class Error>
std::exception_ptr as_exception(Error&& error) {
  if constexpr (std::is_same_v<std::decay_t<Error>, std::exception_ptr>)
    return error ? error : std::make_exception_ptr(std::runtime_error{"failed, with no error"});
  else if constexpr (std::is_base_of_v<std::exception, std::decay_t<Error>>)
    return std::make_exception_ptr(std::forward<Error>(error));
  else
    return std::make_exception_ptr(std::runtime_error{std::string{std::forward<Error>(error)}});
}

} // namespace detail

/// Throw it to send the message to the dead letters with no retry.
class reject : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Throw it to get the message again after a wait, at no cost of an attempt.
class retry_after : public std::exception {
public:
  explicit retry_after(duration wait) : wait_{wait} {}

  duration wait() const { return wait_; }
  const char* what() const noexcept override { return "the handler asked for a later retry"; }

private:
  duration wait_;
};

/// Holds a message, its lease and its key after the handler has returned. Any thread may settle
/// it, once. Dropping it unsettled counts as a failure, so the message is retried.
class deferred {
public:
  deferred() = default;
  deferred(deferred&& other) noexcept;
  deferred& operator=(deferred&& other) noexcept;
  ~deferred();

  /// False once settled or moved from. The other members then throw usage_error.
  explicit operator bool() const { return job_ != nullptr; }

  const mailroom::message& message() const;
  std::stop_token stop_token() const;

  void done() { settle(nullptr); }

  /// As if the handler had thrown `error`, which may also be a text or an exception_ptr.
  template <class Error>
  void fail(Error&& error) {
    settle(detail::as_exception(std::forward<Error>(error)));
  }

private:
  friend class handling;

  deferred(std::shared_ptr<detail::dispatcher> owner, detail::job& job);
  detail::job& held() const;
  void settle(const std::exception_ptr& error);
  void drop() noexcept;

  std::shared_ptr<detail::dispatcher> owner_;
  detail::job* job_ = nullptr;
};

/// One call of a handler: one message, or a batch. Interceptors see this.
class handling {
public:
  handling(detail::dispatcher& owner, std::span<detail::job* const> jobs)
      : owner_{owner}, jobs_{jobs} {}

  const std::string& group() const;
  std::size_t size() const { return jobs_.size(); }
  const mailroom::message& message(std::size_t index = 0) const;
  int attempt(std::size_t index = 0) const;
  std::stop_token stop_token() const;

  void fail(std::size_t index, const std::exception_ptr& error);
  deferred defer(std::size_t index);

private:
  detail::job& at(std::size_t index) const;

  detail::dispatcher& owner_;
  std::span<detail::job* const> jobs_;
};

/// A handler's optional second parameter, good until the handler returns.
class delivery {
public:
  explicit delivery(handling& call) : call_{call} {}
  delivery(const delivery&) = delete;
  delivery& operator=(const delivery&) = delete;

  const mailroom::message& message() const { return call_.message(); }
  /// Counted from 1.
  int attempt() const { return call_.attempt(); }
  /// Fires at the listener's `timeout`, near the end of a shutdown, and when the lease is lost or
  /// unconfirmed. A handler that returns after its token fired is taken to have given up.
  std::stop_token stop_token() const { return call_.stop_token(); }
  [[nodiscard]] deferred defer() { return call_.defer(0); }

private:
  handling& call_;
};

} // namespace mailroom
