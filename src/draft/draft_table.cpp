#include "base/log.h"
#include "base/quiet.h"
#include "core/dataset.h"
#include "data/embedding/matched_columns.h"
#include "data/table/column_names.h"
#include "data/table/surprises.h"
#include "data/table/table_dataset.h"
#include "draft/draft.h"
#include "draft/draft_tabular.h"
#include "draft/table_leaks.h"
#include "draft/text_backbones.h"

namespace trainctl {

namespace {

std::string note_on(const Feature& feature, const TableInfo& table) {
  if (feature.type == ColumnType::category) return cat("  # ", counted(std::ssize(feature.categories), "value"), '.');
  std::vector<std::string> notes;
  for (const Feature& other : table.features) {
    if (other.part && other.name == feature.name) notes.push_back(Codec<DatePart>::write(*other.part).text);
  }
  if (!notes.empty()) notes = {"Also gives its " + join(notes, ", ")};
  const std::string& unit = feature.notation.unit;
  if (!unit.empty()) notes.push_back(unit == duration_unit ? "In seconds" : "In " + unit);
  if (feature.flags_blanks) notes.emplace_back("Has blanks");
  return notes.empty() ? "" : cat("  # ", join(notes, ". "), '.');
}

/// `types`, with the columns that give the target away, and the inferred ones as comments.
std::string types_yaml(const TablePlan& plan, const TableInfo& table, const TableData& settings,
                       const std::vector<std::string>& giveaways) {
  constexpr std::size_t most_listed = 40;
  const Node& given = settings.types;
  std::vector<std::string> lines;
  lines.reserve(plan.columns.size());
  for (const auto& [name, reason] : plan.left_out) {
    lines.push_back(cat(in_quotes(name), ": ignore  # As ", reason, '.'));
  }
  for (const Feature& feature : table.features) {
    if (feature.part || settings.has_type_for(feature.name)) continue;
    lines.push_back(
        cat(in_quotes(feature.name), ": ", Codec<ColumnType>::write(feature.type).text, note_on(feature, table)));
  }
  if (lines.size() > most_listed) {
    lines[most_listed] = cat("# ...and ", lines.size() - most_listed, " more.");
    lines.resize(most_listed + 1);
  }
  std::string yaml =
      given.children.empty()
          ? "    # The columns as they are inferred. To change one, uncomment `types` and its line.\n    # types:\n"
          : "    types:  # The columns in comments are inferred. To change one, uncomment its line.\n";
  for (const Node& type : given.children) {
    const bool is_giveaway = std::ranges::count(giveaways, type.key) > 0;
    yaml += cat("      ", in_quotes(type.key), ": ", type.text,
                is_giveaway ? "  # It alone gives the target away. To keep it, remove this line.\n" : "\n");
  }
  for (const std::string& line : lines) yaml += cat(given.children.empty() ? "    #   " : "      # ", line, '\n');
  return yaml;
}

std::string split_yaml(const SplitSettings& split) {
  if (!split.time.empty()) {
    log::info("the rows are in order of ", split.time, ", so the latest are held out (val_time)");
    return cat("val_time: ", in_quotes(split.time), "  # The rows are in order of time, so the latest are held out.\n");
  }
  if (split.group.empty()) return "";
  log::info(split.group, " repeats, so its rows are held out together (val_group), and it is no input");
  return cat("val_group: ", in_quotes(split.group),
             "  # Its rows stay together, so the score is of new ones. It is no input.\n");
}

/// Chinese and Japanese write no spaces, and have a word in about three characters.
std::int64_t gaps_between_words(std::string_view text) {
  const auto starts_han_or_kana = [](unsigned char byte) { return byte >= 0xe3 && byte <= 0xe9; };
  return std::ranges::count(text, ' ') + (std::ranges::count_if(text, starts_han_or_kana) / 3);
}

/// The column of sentences, or the two of a pair, if the table has at most one other besides the target and ids.
std::vector<std::string> text_columns(RowSource& rows, const TableData& table) {
  std::vector<std::string> texts = sentence_columns(rows, table);
  if (texts.size() == 2 && usual_matched_columns(rows).texts == texts) return texts;
  std::vector<std::string> others;
  for (std::size_t column = 0; column < rows.columns().size(); ++column) {
    const std::string& name = rows.columns()[column];
    if (is_part_of_target(rows, column, table.target_columns(nullptr)) || std::ranges::count(texts, name) > 0) continue;
    if (!is_named_like_id(name) || name == "column_1") others.push_back(name);
  }
  if (others.size() > 1 || texts.empty()) return {};
  if (texts.size() > 2) {
    throw BadKey("text", "missing; ", few_of(texts), " all hold sentences, so name one, or two for a pair");
  }
  if (!others.empty()) log::info(table.path, ": the column ", others[0], " is left out, as the text is the only input");
  return texts;
}

void name_task(TableData& table, const TargetInfo& target) {
  if (target.objective.empty() && !target.is_named()) {
    table.task = target.has_classes() ? Task::classification : Task::regression;
  }
}

Draft draft_for_text_table(RowSource& source, TableData& table) {
  TableData without_download = table;
  without_download.tokenizer.reset();
  const DatasetPtr dataset = without_download.open(drafting());
  const DataInfo& info = dataset->info();
  name_task(table, info.target);
  const TableRows rows = [&] {
    const log::Quiet said_already;
    TableRows all(plan_table(source, table, {.fitted = &info, .needs = drafting().needs}));
    all.read(source);
    return all;
  }();
  TextSurvey texts;
  for (std::int64_t row = 0; row < rows.size(); ++row) texts.add(join(rows.texts(row), " "));
  table.seq_len = table.seq_len.value_or(texts.fitting_length());
  if (table.text.size() == 2) {
    log::info("the two texts are read together; for a search, add objective=embedding or objective=reranking");
  }
  Draft draft{.about = cat("Fine-tunes a text model to predict ", in_quotes(few_of(info.target.columns)), " from ",
                           counted(dataset->size(), "row")),
              .data = split_yaml(drafted_split(rows.plan())),
              .samples = dataset->size(),
              .target = info.target};
  draft_fine_tuning(draft, TextJob::classification, texts);
  return draft;
}

}  // namespace

std::string guess_target(RowSource& rows, const TableData& table) {
  if (const auto name = usual_target(rows)) return *name;
  const std::vector<ColumnSurvey> columns = survey_table(rows, CellRules(table.missing), {});
  std::size_t last = columns.size() - 1;
  while (last > 0 && columns[last].values() == 0) --last;
  const bool first_is_better = columns[0].values() > columns[last].values() && std::ssize(columns[0].counts) <= 20;
  return rows.columns()[first_is_better ? 0 : last];
}

std::vector<std::string> sentence_columns(RowSource& rows, const TableData& table) {
  constexpr std::int64_t rows_looked_at = 200;
  constexpr std::int64_t least_spaces = 3;
  std::vector<std::int64_t> spaces(rows.columns().size());
  std::int64_t seen = 0;
  for (; seen < rows_looked_at && rows.next(); ++seen) {
    for (std::size_t column = 0; column < spaces.size(); ++column) {
      spaces[column] += gaps_between_words(rows.cells()[column].text);
    }
  }
  rows.rewind();
  std::vector<std::string> texts;
  for (std::size_t column = 0; column < spaces.size() && seen > 0; ++column) {
    const bool is_target = is_part_of_target(rows, column, table.target_columns(nullptr));
    if (!is_target && spaces[column] >= least_spaces * seen) texts.push_back(rows.columns()[column]);
  }
  return texts;
}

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
    table.target = {{guess_target(*source, table)}};
    log::info("taking ", table.target->names[0], " for the target; name another with --target");
  }
  if (table.text.empty() && table.types.children.empty()) table.text = text_columns(*source, table);
  if (!table.text.empty()) return draft_for_text_table(*source, table);
  TableUse use{.needs = drafting().needs};
  use.needs.takes_category_codes = true;
  const auto read_rows = [&](const TableUse& reading) {
    source->rewind();
    auto rows = std::make_shared<TableRows>(plan_table(*source, table, reading));
    rows->read(*source);
    return rows;
  };
  std::shared_ptr<const TableRows> rows = read_rows(use);
  rows->report_rows(table.path);
  const SplitSettings split = drafted_split(*rows);
  const std::vector<std::string> giveaways = giveaway_columns(*rows, table, split.group);
  for (const std::string& name : giveaways) table.types.set(name, Node::scalar("ignore"));
  if (!giveaways.empty() || !split.group.empty()) {
    const log::Quiet said_already;
    rows = read_rows({.split = {.group = split.group}, .needs = use.needs});
  }
  const DatasetPtr dataset = table_dataset(rows, use, table.max_categories);
  const DataInfo& info = dataset->info();
  Surprises surprises;
  surprises.count(*rows, info);
  surprises.report(table.path);
  const std::string types = types_yaml(rows->plan(), *info.table, table, giveaways);
  table.types.children.clear();
  const auto columns = std::ranges::count(info.table->features, std::optional<DatePart>(), &Feature::part);
  table.target = {info.target.columns};
  name_task(table, info.target);
  Draft draft{.about = cat("Predicts ", in_quotes(few_of(info.target.columns)),
                           info.target.has_classes() ? cat(", one of ", info.target.num_classes, " classes,") : "",
                           " from ", counted(columns, "column"), " of ", counted(dataset->size(), "row")),
              .data = types + split_yaml(split),
              .samples = dataset->size(),
              .target = info.target};
  draft_tabular(draft, info, !split.time.empty());
  return draft;
}

}  // namespace trainctl
