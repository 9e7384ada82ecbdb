#pragma once

#include <mailroom/sql_types.hpp>

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mailroom {

namespace detail {

template <class T>
inline constexpr bool is_nullable = false;
template <class T>
inline constexpr bool is_nullable<std::optional<T>> = true;

} // namespace detail

/// One row of a query's result.
class row {
public:
  row(std::shared_ptr<const transports::sql_result> result, std::size_t first_cell)
      : result_{std::move(result)}, first_cell_{first_cell} {}

  /// A column, counted from 0, as bool, a number, std::string, std::vector<std::byte>, or an
  /// optional of one for NULL. Throws database_error if the value does not fit.
  template <class T>
  T get(std::size_t column) const {
    if constexpr (detail::is_nullable<T>) {
      return cell(column) ? T{get<typename T::value_type>(column)} : T{};
    } else if constexpr (std::same_as<T, std::string>) {
      return text(column);
    } else if constexpr (std::same_as<T, std::vector<std::byte>>) {
      const auto bytes = std::as_bytes(std::span{text(column)});
      return T(bytes.begin(), bytes.end());
    } else if constexpr (std::same_as<T, bool>) {
      return integer(column) != 0;
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(real(column));
    } else {
      static_assert(std::integral<T>, "a column is read as bool, a number, std::string, "
                                      "std::vector<std::byte> or an optional of one");
      const auto number = integer(column);
      if (!std::in_range<T>(number))
        refuse(column, "is out of range for the type asked for");
      return static_cast<T>(number);
    }
  }

  template <class T>
  T get(std::string_view column) const {
    return get<T>(index_of(column));
  }

private:
  std::size_t index_of(std::string_view column) const;
  const std::optional<std::string>& cell(std::size_t column) const;
  const std::string& text(std::size_t column) const;
  std::int64_t integer(std::size_t column) const;
  double real(std::size_t column) const;
  [[noreturn]] void refuse(std::size_t column, std::string_view why) const;

  std::shared_ptr<const transports::sql_result> result_;
  std::size_t first_cell_;
};

using rows = std::vector<row>;

} // namespace mailroom
