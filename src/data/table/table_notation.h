#pragma once

#include "data/table/table_plan.h"

namespace trainctl {

/// Gives the plan's columns of numbers and dates their decimal mark, their order of day and month, and their origin.
/// Throws if neither the file nor `settings` decides.
void resolve_notation(TablePlan& plan, const std::vector<ColumnSurvey>& surveys, const TableData& settings,
                      const TableUse& use, const RowSource& rows);

}  // namespace trainctl
