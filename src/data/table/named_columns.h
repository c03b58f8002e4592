#pragma once

#include <algorithm>
#include <map>

#include "data/table/table_plan.h"

namespace trainctl {

/// The columns that a model takes under their own names.
struct NamedColumns {
  std::map<std::size_t, WantedInput> by_index;
  /// As TablePlan's `input_names`.
  std::vector<std::string> order;

  bool takes_other_columns() const { return order.empty() || std::ranges::count(order, row_of_features) > 0; }
};

/// Throws BadKey if more than one input of the model is neither a column nor a target.
NamedColumns find_named_inputs(const RowSource& rows, const ModelNeeds& needs, const TablePlan& plan);

}  // namespace trainctl
