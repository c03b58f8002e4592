#include "data/embedding/matched_texts.h"

#include "base/log.h"
#include "data/embedding/matched_rows.h"
#include "data/table/pair_scores.h"
#include "data/text/text_info.h"

namespace trainctl {
namespace {

MatchLayout layout_for(const MatchedColumns& columns) {
  if (!columns.target) return MatchLayout::pairs;
  return columns.texts.size() == 1 ? MatchLayout::classes : MatchLayout::scores;
}

MatchedColumns chosen_columns(const RowSource& rows, const TableData& settings, const DataInfo* fitted) {
  const auto has = [&](const std::string& name) { return rows.find_column(name).has_value(); };
  MatchedColumns columns{.texts = settings.text};
  const bool is_like_training = fitted != nullptr && fitted->samples > 0 &&
                                (columns.texts.empty() ? std::ranges::all_of(fitted->text.columns, has)
                                                       : columns.texts.size() == fitted->text.columns.size());
  if (is_like_training) {
    if (columns.texts.empty()) columns.texts = fitted->text.columns;
    if (has(fitted->target.column())) columns.target = fitted->target.column();
  }
  if (columns.texts.empty()) columns = usual_matched_columns(rows);
  if (settings.target) columns.target = settings.target->names[0];
  return columns;
}

DataInfo embedding_info(const TableData& settings, const Opening& opening, const DataInfo* fitted) {
  const ModelNeeds& needs = opening.needs;
  if (!needs.sentence_model) {
    throw BadKey("", "embedding needs a text model that is built in; name one in model.from_pretrained");
  }
  const SentenceModel model = fitted != nullptr
                                  ? SentenceModel{fitted->text.sentences.value().with(needs.sentence_keys)}
                                  : needs.sentence_model(needs.sentence_keys);
  std::optional<std::int64_t> length = settings.seq_len;
  if (!length && model.max_length) length = std::min(*model.max_length, needs.positions);
  DataInfo info = text_info({TargetKind::classes, length, settings.tokenizer, "tokenizer"}, opening);
  info.text.sentences = model.encoding;
  info.target = {.kind = TargetKind::matches, .objective = std::string(embedding_objective)};
  return info;
}

std::shared_ptr<const TableRows> read_rows_of(RowSource& source, TableData settings, const MatchedColumns& columns,
                                              const SplitSettings& split) {
  settings.types.children.clear();
  if (columns.target) settings.target = {{*columns.target}};
  const DataInfo texts{.text = {.columns = columns.texts}};
  TableUse use{.fitted = &texts, .has_target_column = columns.target.has_value(), .split = split};
  use.needs.targets = TargetKind::classes;
  if (layout_for(columns) == MatchLayout::scores) {
    use.needs.target_reader = [](const TargetRequest& request) {
      return pair_score_reader(request, embedding_objective);
    };
  }
  TablePlan plan = plan_table(source, settings, use);
  plan.required_texts = std::min<std::size_t>(columns.texts.size(), 2);
  auto rows = std::make_shared<TableRows>(std::move(plan));
  rows->read(source);
  rows->report_rows(source.path());
  return rows;
}

/// It has the columns of the data that it serves, or only one of text.
DatasetPtr open_corpus(const fs::path& file, const TableData& settings, MatchedColumns columns, const DataInfo& info,
                       bool pads_to_longest) {
  const MatchLayout layout = layout_for(columns);
  if (layout == MatchLayout::scores) throw BadKey("corpus", "scored pairs are not searched for; remove it");
  TableData table;
  table.missing = settings.missing;
  table.case_sensitive = settings.case_sensitive;
  table.text = {columns.texts[layout == MatchLayout::pairs ? 1 : 0]};
  const std::unique_ptr<RowSource> source = table.open_file(file, nullptr);
  std::string& text = table.text[0];
  if (!source->find_column(text) && source->find_column("text")) text = "text";
  columns.texts = {source->columns()[column_named(*source, text, "corpus")]};
  if (columns.target) column_named(*source, *columns.target, "corpus");
  return corpus_rows(read_rows_of(*source, table, columns, {}), info, {file, pads_to_longest});
}

}  // namespace

MatchedColumns matched_columns_for(const RowSource& rows, const TableData& settings, const DataInfo* fitted) {
  if (settings.task) throw BadKey("task", "means nothing to embedding; remove it");
  if (settings.target && settings.target->names.size() > 1) throw BadKey("target", "embedding takes one; name that");
  MatchedColumns columns = chosen_columns(rows, settings, fitted);
  if (columns.texts.empty() || (columns.texts.size() == 1 && !columns.target)) {
    throw BadKey("text", "embedding needs two columns of texts that belong together, or one and a class in `target`; ",
                 rows.path(), " has ", few_of(rows.columns(), 12));
  }
  for (std::string& name : columns.texts) name = rows.columns()[column_named(rows, name, "text")];
  for (const std::string& name : columns.texts) {
    if (std::ranges::count(columns.texts, name) > 1) throw BadKey("text", "names ", name, " twice; remove one");
  }
  if (columns.target && columns.texts.size() > 2) {
    throw BadKey("target", "a row with negatives has no score; remove it, or name only two columns in `text`");
  }
  if (columns.target && columns.texts.size() == 2 && lower(columns.texts[1]) == "hypothesis") {
    throw BadKey("target",
                 "labels of entailment are no scores of likeness; write each premise with what it entails as ",
                 "positive, and what it contradicts as negative");
  }
  for (const Node& type : settings.types.children) {
    if (type.text != "ignore") throw BadKey("types", "the texts are the only inputs; remove this key");
  }
  const std::optional<std::string> score = usual_score_column(rows);
  if (!columns.target && columns.texts.size() == 2 && score && !settings.has_type_for(*score)) {
    throw BadKey("target", "missing, though ", rows.path(), " has a column ", *score,
                 "; name it, or if all pairs match, set types: {", *score, ": ignore}");
  }
  return columns;
}

std::shared_ptr<const TableRows> read_matched_rows(RowSource& source, TableData settings, const MatchedColumns& columns,
                                                   const SplitSettings& split) {
  std::shared_ptr<const TableRows> rows = read_rows_of(source, std::move(settings), columns, split);
  const std::int64_t classes = std::ssize(rows->classes());
  if (layout_for(columns) == MatchLayout::classes && (classes == 1 || classes == rows->size())) {
    throw BadKey("target", columns.target.value(),
                 classes == 1 ? " is the same in every row of " : " never repeats in ", source.path(),
                 ", so it does not say which texts belong together; name another column");
  }
  return rows;
}

DatasetPtr open_matched_texts(const TableData& settings, const fs::path& file, const Opening& opening) {
  const DataInfo* fitted = opening.fitted != nullptr && opening.fitted->text.sentences ? opening.fitted : nullptr;
  const std::unique_ptr<RowSource> source =
      settings.open_file(file, fitted != nullptr && fitted->samples > 0 ? fitted : nullptr);
  const MatchedColumns columns = matched_columns_for(*source, settings, fitted);
  const std::shared_ptr<const TableRows> rows = read_matched_rows(*source, settings, columns, opening.split);
  const bool has_more = columns.texts.size() > 1 && columns.texts[1].ends_with(".0");
  log::info(file, ": ", meaning_of(columns), has_more ? "; to use a list's further matches, give each a row" : "");

  DataInfo info = embedding_info(settings, opening, fitted);
  const TablePlan& plan = rows->plan();
  info.columns = plan.columns;
  info.id = plan.id ? plan.columns[*plan.id] : "";
  info.text.columns = columns.texts;
  if (!plan.targets.empty()) info.target.columns = {plan.targets[0].name};
  info.target.notation["layout"] = Codec<MatchLayout>::write(layout_for(columns)).text;
  const bool pads_to_longest = opening.needs.pads_to_longest();
  DatasetPtr corpus;
  if (settings.corpus) {
    corpus = open_corpus(opening.datadir.value_or("") / *settings.corpus, settings, columns, info, pads_to_longest);
  }
  return matched_rows(rows, std::move(info), {file, pads_to_longest}, corpus);
}

}  // namespace trainctl
