#pragma once

#include <mailroom/detail/send_call.hpp>
#include <mailroom/rows.hpp>
#include <mailroom/sql_types.hpp>

#include <initializer_list>
#include <memory>

namespace mailroom {

namespace detail {

class open_transaction;

template <class T>
transports::sql_argument sql_argument_of(const T& value) {
  if constexpr (std::same_as<T, std::nullptr_t> || std::same_as<T, std::nullopt_t>) {
    return std::monostate{};
  } else if constexpr (is_nullable<T>) {
    return value ? sql_argument_of(*value) : std::monostate{};
  } else if constexpr (std::integral<T>) {
    if (!std::in_range<std::int64_t>(+value))
      throw database_error{"an integer argument is past 64 signed bits; pass it as text"};
    return static_cast<std::int64_t>(value);
  } else if constexpr (std::floating_point<T>) {
    return static_cast<double>(value);
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    if constexpr (std::is_pointer_v<T>)
      if (value == nullptr)
        return std::monostate{};
    return std::string_view{value};
  } else {
    static_assert(std::is_convertible_v<const T&, std::span<const std::byte>>,
                  "an SQL argument is a number, text, a span of bytes, nullptr or an optional");
    return std::span<const std::byte>{value};
  }
}

} // namespace detail

/// Sends that leave if a database transaction commits, and not otherwise.
class outbox {
public:
  outbox(detail::runtime& owner, std::shared_ptr<detail::send_sink> sink)
      : owner_{&owner}, sink_{std::move(sink)} {}

  /// Returns the id. A message that could never be sent is refused here, before the commit.
  template <class T>
  std::string send(std::string_view destination, const T& value, const send_options& options = {}) {
    detail::send_call call{*owner_, destination, sink_.get()};
    call.add(value, options);
    return call.finish();
  }

  template <class Range>
  void send_batch(std::string_view destination, Range&& values) {
    detail::send_call call{*owner_, destination, sink_.get()};
    call.add_all(values);
    call.finish();
  }

  template <class T>
  void send_batch(std::string_view destination, std::initializer_list<T> values) {
    send_batch(destination, std::span<const T>{values});
  }

private:
  detail::runtime* owner_;
  std::shared_ptr<detail::send_sink> sink_;
};

/// A transaction on `mailroom.db.url`, for one thread at a time. Once a statement has failed it can
/// only roll back.
class transaction : public outbox {
public:
  transaction(detail::runtime& owner, detail::open_transaction& state);
  transaction(const transaction&) = delete;
  transaction& operator=(const transaction&) = delete;

  /// Runs one statement with an argument for each `?`. Returns the number of rows that it wrote.
  template <class... Arguments>
  std::int64_t execute(std::string_view sql, const Arguments&... arguments) {
    return run(sql, {detail::sql_argument_of(arguments)...}).changed;
  }

  template <class... Arguments>
  mailroom::rows query(std::string_view sql, const Arguments&... arguments) {
    return rows_of(run(sql, {detail::sql_argument_of(arguments)...}));
  }

  /// For other database code, which must leave the transaction open. Ask again after each call of
  /// execute, query or send.
  mailroom::native_handle native_handle();

private:
  transports::sql_result run(std::string_view sql,
                             std::initializer_list<transports::sql_argument> arguments);
  static mailroom::rows rows_of(transports::sql_result result);

  detail::open_transaction& state_;
};

} // namespace mailroom
