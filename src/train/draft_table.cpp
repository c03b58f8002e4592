#include "base/log.h"
#include "core/dataset.h"
#include "data/table_dataset.h"
#include "train/draft.h"

namespace trainctl {

namespace {

/// A column named as targets usually are; or else the last or the first, whichever is complete.
std::string guess_target(RowSource& rows, const TableData& table) {
  for (const char* name : {"target", "label", "class", "y", "outcome"}) {
    if (const auto index = rows.find_column(name);
        index && (*index + 1 == rows.columns().size() || folded(name) != "y")) {
      return rows.columns()[*index];
    }
  }
  const std::vector<ColumnSurvey> columns = survey_table(rows, CellRules(table.missing), std::nullopt);
  std::size_t last = columns.size() - 1;
  while (last > 0 && columns[last].values() == 0) --last;
  const bool first_is_better = columns[0].values() > columns[last].values() && std::ssize(columns[0].distinct) <= 20;
  return rows.columns()[first_is_better ? 0 : last];
}

std::string column_notes(const TablePlan& plan, const DataInfo& info) {
  constexpr std::size_t most_listed = 40;
  std::vector<std::string> lines;
  lines.reserve(plan.columns.size());
  for (const auto& [name, reason] : plan.left_out) {
    lines.push_back(cat(in_quotes(name), ": ignore  # As ", reason, '.'));
  }
  for (const Feature& feature : info.features) {
    std::string note = feature.flags_blanks ? "  # Has blanks." : "";
    if (feature.type == ColumnType::category) note = cat("  # ", counted(std::ssize(feature.categories), "value"), '.');
    lines.push_back(
        cat(in_quotes(feature.name), ": ", enum_names<ColumnType>.at(static_cast<std::size_t>(feature.type)), note));
  }
  if (lines.size() > most_listed) {
    lines[most_listed] = cat("# ...and ", lines.size() - most_listed, " more.");
    lines.resize(most_listed + 1);
  }
  return "    # The columns as they are inferred. To change one, uncomment `types` and its line.\n    # types:\n    #  "
         " " +
         join(lines, "\n    #   ") + '\n';
}

}  // namespace

Draft draft_for_table(TableData& table) {
  const std::unique_ptr<RowSource> source = table.open_file(table.path, nullptr);
  if (source->columns().empty()) {
    throw Error(ExitCode::bad_data, table.path, ": has no columns; check how it was written");
  }
  if (!table.target) {
    table.target = guess_target(*source, table);
    log::info("taking ", *table.target, " for the target; name another with --target");
  }
  const auto rows = std::make_shared<TableRows>(plan_table(*source, table, {}));
  rows->read(*source);
  rows->report_rows(table.path);
  const DatasetPtr dataset = table_dataset(rows, {}, table.max_categories);
  const DataInfo& info = dataset->info();
  table.target = info.target;
  table.task = info.has_classes() ? Task::classification : Task::regression;
  return {.about = cat("Predicts ", in_quotes(info.target),
                       info.has_classes() ? cat(", one of ", info.num_classes, " classes,") : "", " from ",
                       counted(std::ssize(info.features), "column"), " of ", counted(dataset->size(), "row")),
          .data = column_notes(rows->plan(), info),
          .model = perceptron_yaml(info.has_classes()),
          .samples = dataset->size(),
          .has_classes = info.has_classes()};
}

}  // namespace trainctl
