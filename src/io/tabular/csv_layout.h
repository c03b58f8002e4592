#pragma once

#include "io/tabular/header_layout.h"

namespace trainctl {

/// What the start of a delimited file shows about the rest.
struct CsvLayout : HeaderLayout {
  char delimiter = ',';
};

CsvLayout find_csv_layout(const fs::path& path, const TableFormat& format);

}  // namespace trainctl
