#pragma once

#include "data/table/table_plan.h"

namespace trainctl {

// The current row's cell in a column, by that column's notation. Each throws for a cell of another kind.

/// A number, or a date in days. NaN for a blank.
double value_of(const RowSource& rows, const TableColumn& column, const TablePlan& plan);

/// Empty for a blank.
std::string date_part_of(const RowSource& rows, const TableColumn& column, const TablePlan& plan);

}  // namespace trainctl
