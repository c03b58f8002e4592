#pragma once

#include "data/table/table_plan.h"

namespace trainctl {

/// Gives `plan` the inputs and texts that a model reads, each with its place in this file. Throws if one is missing.
void find_fitted_inputs(const RowSource& rows, const DataInfo& fitted, TablePlan& plan);

/// Throws if the current row of JSON lacks a key of those, and may have it under a wrong name.
void require_fitted_keys(const RowSource& rows, const TablePlan& plan);

}  // namespace trainctl
