#pragma once

#include <mailroom/codec.hpp>
#include <mailroom/duration.hpp>
#include <mailroom/message.hpp>

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

namespace mailroom {

class transaction;

namespace detail {

class dispatcher;
class durable_call;
struct job;

/// The depth of JSON that a reply may have, or empty if the message is no request.
std::optional<std::size_t> awaits_reply(const dispatcher& owner, const job& running);
void set_reply(dispatcher& owner, job& running, std::string_view payload);

template <class T>
void reply_with(dispatcher& owner, job& running, const T& value) {
  std::string scratch;
  if (const auto max_depth = awaits_reply(owner, running))
    set_reply(owner, running, payload_of(value, scratch, *max_depth));
}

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

  /// As done(), and as if the handler had returned `value`.
  template <class T>
  void reply(const T& value) {
    auto& request = held();
    detail::reply_with(*owner_, request, value);
    done();
  }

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
  handling(detail::dispatcher& owner, std::span<detail::job* const> jobs,
           detail::durable_call& durable)
      : owner_{owner}, jobs_{jobs}, durable_{durable} {}

  const std::string& group() const;
  std::size_t size() const { return jobs_.size(); }
  const mailroom::message& message(std::size_t index = 0) const;
  int attempt(std::size_t index = 0) const;
  std::stop_token stop_token() const;

  void fail(std::size_t index, const std::exception_ptr& error);
  deferred defer(std::size_t index);

  template <class T>
  void reply(std::size_t index, const T& value) {
    detail::reply_with(owner_, at(index), value);
  }

private:
  friend class delivery;

  detail::job& at(std::size_t index) const;

  detail::dispatcher& owner_;
  std::span<detail::job* const> jobs_;
  detail::durable_call& durable_;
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
  [[nodiscard]] deferred defer();

  /// In place of returning it. It is sent if the message is a request and the handler succeeds.
  template <class T>
  void reply(const T& value) {
    call_.reply(0, value);
  }

  /// Begins on first use, and commits when the handler returns: with `deduplicate`, together with
  /// the mark, so its writes and sends happen exactly once. Later sends on this thread join it.
  mailroom::transaction& transaction();

  /// Runs `work` and stores what it returns, unless this message has been through the step before:
  /// then it returns what was stored. The result is nothing, a std::string, or a type with a codec.
  template <class Work>
  auto step(std::string_view name, Work&& work) {
    using result = std::remove_cvref_t<std::invoke_result_t<Work&>>;
    if constexpr (std::is_void_v<result>) {
      run_step(name, [&] { return work(), std::string{}; });
    } else if constexpr (std::is_convertible_v<result, std::string_view>) {
      return run_step(name, [&] { return std::string{work()}; });
    } else {
      static_assert(encodable<result> && decodable<result>,
                    "mailroom cannot store what this step returns: describe it with "
                    "BOOST_DESCRIBE_STRUCT, or specialise mailroom::codec<T>");
      const auto encoded = [&] {
        std::string bytes;
        detail::encode_into(bytes, work(), json_depth());
        return bytes;
      };
      return detail::decode<result>(run_step(name, encoded), json_depth());
    }
  }

private:
  std::string run_step(std::string_view name, const std::function<std::string()>& run);
  std::size_t json_depth() const;

  handling& call_;
};

} // namespace mailroom
