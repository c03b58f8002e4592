#include "base/installation.h"
#include "io/tabular/row_source.h"

namespace trainctl {

std::unique_ptr<RowSource> open_parquet_rows(const fs::path& path, const TableFormat& /*format*/) {
  throw Error(ExitCode::bad_data, path, ": this build cannot read Parquet; ", arrow_remedy(),
              ", or save the table as CSV");
}

}  // namespace trainctl
