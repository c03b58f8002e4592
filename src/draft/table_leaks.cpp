#include "draft/table_leaks.h"

#include <algorithm>

#include "base/log.h"
#include "data/table/unexplained.h"

namespace trainctl {

namespace {

std::vector<std::string> giveaways_of(const TableRows& rows, const TableData& table, const std::string& group,
                                      std::size_t part) {
  const std::vector<TableColumn>& inputs = rows.plan().inputs;
  const double most_unexplained = rows.classes(part).empty() ? 0.001 : 0.02;
  std::vector<std::string> found;
  std::size_t others = 0;
  bool has_renamed_target = false;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const TableColumn& column = inputs[input];
    if (column.part || column.name == group) continue;
    const bool is_steady_trend = column.type == ColumnType::date && rows.classes(part).empty();
    if (table.has_type_for(column.name) || is_steady_trend || unexplained_share(rows, input, part) > most_unexplained) {
      ++others;
      continue;
    }
    found.push_back(column.name);
    has_renamed_target =
        has_renamed_target || (rows.classes(part).size() == 2 && rows.vocabulary(input).keys.size() == 2);
  }
  // In a table of one or two inputs, such a column is what there is to learn.
  const bool is_needed = others == 0 || (others == 1 && found.size() == 1 && !has_renamed_target);
  for (const std::string& name : found) {
    log::warning(table.path, ": the column ", name, " alone gives ", rows.plan().targets[part].name, " away",
                 is_needed ? "; it is kept, as there is little else, so check that it is known beforehand"
                           : ", so it is left out; to keep it, remove its line under `types`");
  }
  return is_needed ? std::vector<std::string>() : found;
}

}  // namespace

std::vector<std::string> giveaway_columns(const TableRows& rows, const TableData& table, const std::string& group) {
  std::vector<std::string> all;
  for (std::size_t part = 0; part < rows.plan().targets.size(); ++part) {
    for (std::string& name : giveaways_of(rows, table, group, part)) {
      if (std::ranges::count(all, name) == 0) all.push_back(std::move(name));
    }
  }
  return all;
}

SplitSettings drafted_split(const TablePlan& plan) {
  if (plan.ordering_time) return {.time = *plan.ordering_time};
  return {.group = plan.repeated_ids.empty() ? "" : plan.repeated_ids[0]};
}

SplitSettings drafted_split(const TableRows& rows) {
  const TablePlan& plan = rows.plan();
  SplitSettings split = drafted_split(plan);
  for (std::size_t input = 0; input < plan.inputs.size() && !split.time.empty(); ++input) {
    // The future is mostly about the same ids, unless they all but fix the target.
    const std::string& name = plan.inputs[input].name;
    if (std::ranges::count(plan.repeated_ids, name) > 0 && !rows.classes().empty() && groups_tell_target(rows, input)) {
      return {.group = name};
    }
  }
  return split;
}

}  // namespace trainctl
