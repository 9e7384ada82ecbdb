#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mailroom::cli {

/// Aligned columns on standard output, in bounded memory. Cells may hold any bytes.
class table {
public:
  using row = std::vector<std::string>;

  explicit table(row headings);

  void add(row cells);
  /// Prints the rows that are still held. A table with no rows is just its headings.
  void flush();

private:
  std::vector<std::size_t> widths_;
  std::vector<row> rows_;
};

} // namespace mailroom::cli
