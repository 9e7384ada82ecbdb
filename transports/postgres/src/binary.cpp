#include "binary.hpp"

#include <endian.h>

namespace mailroom::postgres {
namespace {

struct type_ids {
  Oid single;
  Oid array;
};

constexpr type_ids bigint{20, 1016};
constexpr type_ids text{25, 1009};
constexpr type_ids bytea{17, 1001};

type_ids type_of(const sql::value& parameter) {
  return std::holds_alternative<std::string_view>(parameter) ? text
         : std::holds_alternative<sql::blob>(parameter)      ? bytea
                                                             : bigint;
}

std::string_view bytes_of(const sql::value& parameter) {
  const auto* bytes = std::get_if<sql::blob>(&parameter);
  return bytes != nullptr ? bytes->bytes : std::get<std::string_view>(parameter);
}

void put_32(std::string& out, std::size_t number) {
  const auto swapped = htobe32(static_cast<std::uint32_t>(number));
  out.append(reinterpret_cast<const char*>(&swapped), sizeof swapped);
}

void put_64(std::string& out, std::int64_t number) {
  const auto swapped = htobe64(static_cast<std::uint64_t>(number));
  out.append(reinterpret_cast<const char*>(&swapped), sizeof swapped);
}

/// One dimension, no nulls, the element type, the length, and the first index.
void put_array_head(std::string& out, Oid element, std::size_t length) {
  for (const auto field : std::initializer_list<std::size_t>{1, 0, element, length, 1})
    put_32(out, field);
}

void put_element(std::string& out, const sql::value& element) {
  if (const auto* number = std::get_if<std::int64_t>(&element)) {
    put_32(out, sizeof *number);
    put_64(out, *number);
  } else {
    put_32(out, bytes_of(element).size());
    out.append(bytes_of(element));
  }
}

class result_row final : public sql::row {
public:
  result_row(const PGresult* rows, int index) : rows_{rows}, index_{index} {}

  std::int64_t integer(int column) const override {
    const auto field = bytes(column);
    std::uint64_t number = !field.empty() && (field.front() & 0x80) != 0 ? ~0ULL : 0;
    for (const auto byte : field)
      number = number << 8 | static_cast<unsigned char>(byte);
    return static_cast<std::int64_t>(number);
  }

  std::string_view bytes(int column) const override {
    return {PQgetvalue(rows_, index_, column),
            static_cast<std::size_t>(PQgetlength(rows_, index_, column))};
  }

private:
  const PGresult* rows_;
  int index_;
};

} // namespace

void bound_parameters::add(Oid type, std::string_view bytes) {
  types.push_back(type);
  // A null pointer would mean NULL.
  values.push_back(bytes.empty() ? "" : bytes.data());
  lengths.push_back(static_cast<int>(bytes.size()));
  formats.push_back(1);
}

void bound_parameters::add(const sql::value& parameter) {
  if (const auto* number = std::get_if<std::int64_t>(&parameter)) {
    put_64(encoded_.emplace_back(), *number);
    add(bigint.single, encoded_.back());
  } else if (const auto* list = std::get_if<sql::any_of>(&parameter)) {
    auto& out = encoded_.emplace_back();
    put_array_head(out, bigint.single, list->numbers.size());
    for (const auto element : list->numbers)
      put_element(out, element);
    add(bigint.array, out);
  } else {
    add(type_of(parameter).single, bytes_of(parameter));
  }
}

void bound_parameters::add_column(std::span<const sql::value> rows, std::size_t stride) {
  auto& out = encoded_.emplace_back();
  const auto type = type_of(rows.front());
  put_array_head(out, type.single, (rows.size() + stride - 1) / stride);
  for (std::size_t index = 0; index < rows.size(); index += stride)
    put_element(out, rows[index]);
  add(type.array, out);
}

void read_rows(const PGresult* rows, const sql::row_reader& reader) {
  for (int index = 0, count = PQntuples(rows); index < count; ++index)
    reader(result_row{rows, index});
}

} // namespace mailroom::postgres
