#pragma once

#include "data/table/table_rows.h"

namespace trainctl {

/// The rows as samples. What `use` leaves open is fitted on them.
DatasetPtr table_dataset(std::shared_ptr<const TableRows> rows, const TableUse& use,
                         std::optional<std::int64_t> max_categories);

}  // namespace trainctl
