#pragma once

// Parameters and rows in PostgreSQL's binary format.

#include <mailroom/sql/database.hpp>

#include <libpq-fe.h>

#include <deque>

namespace mailroom::postgres {

/// The parameters of one execution, as libpq takes them.
class bound_parameters {
public:
  void add(const sql::value& parameter);
  /// One array of every `stride`th value, from the first.
  void add_column(std::span<const sql::value> rows, std::size_t stride);

  int count() const { return static_cast<int>(types.size()); }

  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;

private:
  void add(Oid type, std::string_view bytes);

  std::deque<std::string> encoded_;
};

void read_rows(const PGresult* rows, const sql::row_reader& reader);

} // namespace mailroom::postgres
