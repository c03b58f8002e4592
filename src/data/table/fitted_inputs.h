#pragma once

#include "data/table/table_plan.h"

namespace trainctl {

/// Gives `plan` the inputs and texts that a model reads, each with its place in this file. Throws if one is missing.
void find_fitted_inputs(const RowSource& rows, const DataInfo& fitted, TablePlan& plan);

}  // namespace trainctl
