#include "data/table/named_columns.h"

namespace trainctl {

NamedColumns find_named_inputs(const RowSource& rows, const ModelNeeds& needs, const TablePlan& plan) {
  NamedColumns named;
  if (!needs.takes_named_targets) return named;
  std::vector<std::string> others;
  for (const WantedInput& input : needs.inputs) {
    const auto is_its_target = [&](const TableColumn& target) { return folded(target.name) == folded(input.name); };
    const std::optional<std::size_t> index = input.is_one_value ? rows.find_column(input.name) : std::nullopt;
    if (input.is_target || std::ranges::any_of(plan.targets, is_its_target)) continue;
    named.order.emplace_back(index ? rows.columns()[*index] : row_of_features);
    if (index) {
      named.by_index.emplace(*index, input);
    } else {
      others.push_back(input.name);
    }
  }
  if (others.size() > 1) {
    throw BadKey("", "the model's inputs ", join(others, ", "), " are no columns, and only one can get all the others",
                 "; in the model's `inputs`, give each of the rest one of ", few_of(rows.columns(), 50));
  }
  if (named.by_index.empty()) named.order.clear();
  return named;
}

}  // namespace trainctl
