#pragma once

#include "io/tabular/row_source.h"

namespace trainctl {

/// What the start of a delimited file shows about the rest.
struct CsvLayout {
  char delimiter = ',';
  std::size_t records_before_data = 0;  ///< Titles and the header.
  std::vector<std::string> header;      ///< As written; empty if there is none.
  std::vector<std::string> names;       ///< One for each column; empty where it has none.
};

CsvLayout find_csv_layout(const fs::path& path, const TableFormat& format);

}  // namespace trainctl
