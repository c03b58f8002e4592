#pragma once

#include "data/table/table_rows.h"

namespace trainctl {

// What a draft does so that its score will hold for new rows.

/// The inputs from which alone the target follows. Such a column is nearly always a copy or a consequence of the
/// target, and is not known when a prediction is wanted.
std::vector<std::string> giveaway_columns(const TableRows& rows, const TableData& table, const std::string& group);

/// `val_time` for rows in order of time, or else `val_group` for an id that repeats.
SplitSettings drafted_split(const TablePlan& plan);
SplitSettings drafted_split(const TableRows& rows);

}  // namespace trainctl
