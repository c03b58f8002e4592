#include "base/log.h"
#include "core/dataset.h"
#include "data/table/table_dataset.h"
#include "draft/draft.h"

namespace trainctl {

namespace {

/// A column named as targets usually are; or else the last or the first, whichever is complete.
std::string guess_target(RowSource& rows, const TableData& table) {
  if (const auto name = usual_target(rows)) return *name;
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
  for (const Feature& feature : info.table->features) {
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

/// The column of sentences, if the table has one and at most one other besides the target, such as an id.
std::vector<std::string> sole_text_column(RowSource& rows, const TableData& table) {
  constexpr std::int64_t rows_looked_at = 200;
  constexpr std::int64_t least_spaces = 3;
  const std::size_t target = column_named(rows, table.target.value(), "target");
  std::vector<std::int64_t> spaces(rows.columns().size());
  std::int64_t seen = 0;
  for (; spaces.size() <= 3 && seen < rows_looked_at && rows.next(); ++seen) {
    for (std::size_t column = 0; column < spaces.size(); ++column) {
      spaces[column] += std::ranges::count(rows.cells()[column].text, ' ');
    }
  }
  rows.rewind();
  spaces[target] = 0;
  const auto most = std::ranges::max_element(spaces);
  if (seen == 0 || *most < least_spaces * seen) return {};
  return {rows.columns()[static_cast<std::size_t>(most - spaces.begin())]};
}

Draft draft_for_text_table(TableData& table) {
  TableData without_download = table;
  without_download.tokenizer.reset();
  const DatasetPtr dataset = without_download.open({});
  const DataInfo& info = dataset->info();
  table.task = info.has_classes() ? Task::classification : Task::regression;
  table.seq_len = table.seq_len.value_or(128);
  return {.about = cat("Fine-tunes BERT to predict ", in_quotes(info.target), " from the text of ",
                       counted(dataset->size(), "row")),
          .model =
              "  bert_classification:\n    pretrained_model_name: google-bert/bert-base-uncased  # For English.\n    "
              "use_pretrained: true\n",
          .training = cat("optimizer:\n  adamw: {lr: 3.0e-5, weight_decay: 0.01}\nschedulers:\n  - "
                          "linear_decay_with_warmup: {t_warmup: 0.06dur}\ntrain_batch_size: ",
                          std::clamp<std::int64_t>(dataset->size() / 4, 1, 16),
                          "\nmax_duration: ", dataset->size() > 5000 ? 1 : 3, "ep\n", transformer_closing_yaml),
          .samples = dataset->size()};
}

}  // namespace

std::optional<std::string> usual_target(const RowSource& rows) {
  for (const char* name : {"target", "label", "class", "y", "outcome"}) {
    if (const auto index = rows.find_column(name);
        index && (*index + 1 == rows.columns().size() || folded(name) != "y")) {
      return rows.columns()[*index];
    }
  }
  return std::nullopt;
}

Draft draft_for_table(TableData& table) {
  const std::unique_ptr<RowSource> source = table.open_file(table.path, nullptr);
  if (source->columns().empty()) {
    throw Error(ExitCode::bad_data, table.path, ": has no columns; check how it was written");
  }
  if (!table.target) {
    table.target = guess_target(*source, table);
    log::info("taking ", *table.target, " for the target; name another with --target");
  }
  if (table.text.empty() && table.types.children.empty()) table.text = sole_text_column(*source, table);
  if (!table.text.empty()) return draft_for_text_table(table);
  const auto rows = std::make_shared<TableRows>(plan_table(*source, table, {}));
  rows->read(*source);
  rows->report_rows(table.path);
  const DatasetPtr dataset = table_dataset(rows, {}, table.max_categories);
  const DataInfo& info = dataset->info();
  table.target = info.target;
  table.task = info.has_classes() ? Task::classification : Task::regression;
  return {.about = cat("Predicts ", in_quotes(info.target),
                       info.has_classes() ? cat(", one of ", info.num_classes, " classes,") : "", " from ",
                       counted(std::ssize(info.table->features), "column"), " of ", counted(dataset->size(), "row")),
          .data = column_notes(rows->plan(), info),
          .model = perceptron_yaml(info.has_classes()),
          .samples = dataset->size(),
          .has_classes = info.has_classes()};
}

}  // namespace trainctl
