#include "data/table/table.h"

#include "base/log.h"
#include "core/dataset.h"
#include "data/embedding/matched_texts.h"
#include "data/table/surprises.h"
#include "data/table/table_dataset.h"
#include "data/table/table_text.h"
#include "data/table/unexplained.h"
#include "data/text/text_info.h"
#include "data/wanted_targets.h"

namespace trainctl {

namespace {

/// If a patient's other rows tell the target, then a score on rows of the same patients says nothing of new ones.
void refuse_split_through_groups(const TableRows& rows, const TableData& settings, const SplitSettings& split) {
  if (!split.holds_out() || !split.group.empty() || !split.time.empty()) return;
  for (std::size_t input = 0; input < rows.plan().inputs.size(); ++input) {
    const std::string& name = rows.plan().inputs[input].name;
    if (settings.has_type_for(name) || !groups_tell_target(rows, input)) continue;
    throw BadKey("types", "rows with one ", name,
                 " share their target, so a random split would score what was trained on; set val_group: ", name,
                 ", or if later rows will have these same ones, types: {", name, ": category}");
  }
}

void report_targets(const TargetInfo& all, const ModelNeeds& needs, const fs::path& file) {
  for (const TargetInfo& target : all.each()) {
    if (!target.objective.empty()) continue;  // Its reader has said it.
    const std::string classes = target.has_classes() ? cat(", ", with_commas(target.num_classes), " classes") : "";
    if (needs.takes_named_targets && needs.heads.empty()) {
      log::info(file, ": the target ", target.column(), classes,
                target.has_classes() ? ", numbered from 0: " + few_of(target.names) : ", in its own units");
    } else {
      log::info(file, ": ", target.has_classes() ? "classification" : "regression", " of ", target.column(), classes);
    }
  }
}

DatasetPtr open_columns(const TableData& settings, const fs::path& file, const Opening& opening) {
  const DataInfo* fitted = opening.fitted_for(DataKind::table);
  if (fitted == nullptr && !settings.target && !opening.needs.takes_named_targets) {
    throw BadKey("target", "missing; name the column to predict");
  }
  const std::unique_ptr<RowSource> source = settings.open_file(file, fitted);
  const TableUse use{.fitted = fitted,
                     .fits_target = fitted == nullptr || opening.refits_targets,
                     .split = opening.split,
                     .needs = opening.needs};
  const auto rows = std::make_shared<TableRows>(plan_table(*source, settings, use));
  for (const auto& [name, reason] : rows->plan().left_out) {
    log::info(source->path(), ": the column ", name, " is left out: ", reason);
  }
  rows->read(*source);
  rows->report_rows(source->path());
  if (fitted == nullptr) refuse_split_through_groups(*rows, settings, opening.split);
  const DatasetPtr dataset = table_dataset(rows, use, settings.max_categories);
  if (use.fits_target && !settings.task) report_targets(dataset->info().target, opening.needs, source->path());
  Surprises surprises;
  surprises.count(*rows, dataset->info());
  surprises.report(source->path());
  return dataset;
}

}  // namespace

TargetTransform TargetTransforms::of(const std::string& column) const {
  if (written.is(Node::Kind::scalar) && !written.is_none()) return Codec<TargetTransform>::read(written);
  for (const Node& entry : written.children) {
    if (folded(entry.key) == folded(column)) return Codec<TargetTransform>::read(entry);
  }
  return TargetTransform::identity;
}

TargetTransforms Codec<TargetTransforms>::read(const Node& node) {
  if (node.is_none()) return {};
  if (!node.is(Node::Kind::mapping)) return {Codec<TargetTransform>::write(Codec<TargetTransform>::read(node))};
  TargetTransforms transforms{node};
  for (Node& entry : transforms.written.children) {
    entry.text = Codec<TargetTransform>::write(Codec<TargetTransform>::read(entry)).text;
  }
  return transforms;
}

TableData TableData::for_heads(const ModelNeeds& needs) const {
  TableData own = *this;
  const std::vector<std::string> names = with_targets_of_heads(target_columns(nullptr), needs);
  if (!names.empty()) own.target = {names};
  return own;
}

void TableData::describe(Fields& f) {
  f.required("path", path, "The file.");
  f("target", target,
    "The column to predict, or a list of them. Evaluation data takes the training data's by default.");
  f("task", task,
    "Default: classification for words and for whole numbers that repeat like labels, otherwise regression.");
  f("target_transform", target_transform,
    "log or log1p: the model learns that of a skewed target. For several, a mapping from their columns.", {.since = 2});
  f("weight", weight, "A column that weighs each row's loss. It is no input.", {.since = 2});
  f("text", text,
    "A column of text, or two for a pair, to be the only input. For embeddings, further ones hold negatives. "
    "Default: for a model of text, the column with the most.");
  f("tokenizer", tokenizer, tokenizer_help);
  f("seq_len", seq_len, "Longer texts lose their end. Default: the model's positions, up to 1024.",
    {.min = 1, .max = 1e8});
  f("corpus", corpus, "For embeddings: a table of further texts that evaluation searches among.", {.since = 2});
  f("types", types, "Columns' types in place of the inferred ones: number, date, category or ignore.");
  f("id", id,
    "A column that is no input, and that `predict` copies. Default: one that is named like an id and never repeats.");
  f("blanks", blanks,
    "A blank input becomes the mean with a flag, or a category of its own (fill); or its row is dropped; or it is an "
    "error.");
  f("missing", missing,
    "Texts that count as blank, whatever their case. In the default list, NA is a word among codes like EU.");
  f("max_categories", max_categories,
    "Only so many of a column's most frequent categories get an input each. Default: 100, or for embeddings "
    "100,000, and all others with 5 rows.",
    {.min = 1});
  f("case_sensitive", case_sensitive,
    "Whether categories and classes that differ only in case, or as 3.1 and 3.10 do, stay apart. Default: those that "
    "are each common.",
    {.since = 2});
  f("calendar", calendar, "Whether a date also gives its weekday, hour and month.", {.since = 2});
  f("drop_totals", drop_totals, "Leave out rows that sum up others.", {.since = 2});
  f("pad_rows", pad_rows, "Take the cells that a short row lacks for blank. Otherwise it is an error.", {.since = 2});
  f("sheet", sheet, "A workbook's sheet. Default: the one that holds such a table.", {.since = 2});
  f("decimal", decimal, "What the mark in a number like 1,234 or 1.234 is, where the file does not show it.");
  f("date_order", date_order, "How a date like 01/02/2024 is meant, where its column does not show it.");
  f("delimiter", delimiter, "One character, tab or space. Default: whichever of , ; | tab and space fits.");
  f("header", header, "Whether the file has a row of names. Default: inferred.");
  f("columns", columns, "Names for all the columns. Default: the header's, or else column_1, column_2...");
  f("encoding", encoding, "As iconv names it. Default: UTF-8, UTF-16, UTF-32 or Windows-1252, whichever fits.");
  FolderData::describe(f);
}

void TableData::resolve(Checker& check) {
  check.attempt("delimiter", [&] { delimiter_named(delimiter); });
  for (Node& type : types.children) {
    check.attempt("types." + type.key,
                  [&] { type.text = Codec<ColumnType>::write(Codec<ColumnType>::read(type)).text; });
  }
}

void TableData::check_for_training(Checker& check, const std::string& place) const {
  if (!target && check.is_valid(place)) check.fail(place + ".target", "missing; name the column to predict");
}

std::vector<std::string> TableData::target_columns(const DataInfo* fitted) const {
  if (target) return target->names;
  return fitted != nullptr ? fitted->target.columns : std::vector<std::string>();
}

bool TableData::has_type_for(const std::string& column) const {
  return std::ranges::any_of(types.children, [&](const Node& type) { return folded(type.key) == folded(column); });
}

TableFormat TableData::format_for(const DataInfo* fitted) const {
  TableFormat format{.delimiter = delimiter_named(delimiter),
                     .has_header = header,
                     .encoding = encoding,
                     .columns = columns,
                     .sheet = sheet,
                     .pads_rows = pad_rows,
                     .is_for_format_1 = is_of_format_1(fitted)};
  format.expected_names = target_columns(nullptr);
  format.list_names = target_columns(fitted);
  format.expected_names.insert(format.expected_names.end(), text.begin(), text.end());
  if (fitted != nullptr) {
    format.known_layouts = {fitted->columns, fitted->columns, fitted->text.columns};
    for (const std::string& name : fitted->target.columns) std::erase(format.known_layouts[1], name);
    for (const Feature& feature : features_of(*fitted)) {
      if (!feature.part) format.known_layouts[2].push_back(feature.name);
    }
    if (text.empty()) format.expected_names = format.known_layouts[2];
  }
  return format;
}

std::unique_ptr<RowSource> TableData::open_file(const fs::path& file, const DataInfo* fitted) const {
  return open_rows(file, format_for(fitted));
}

DatasetPtr TableData::open(const Opening& opening) const {
  refuse_tags(opening.needs);
  const DataInfo* trained_on = opening.refits_targets ? nullptr : opening.fitted;
  if (opening.needs.targets.value_or(trained_on != nullptr ? trained_on->target.kind : TargetKind::classes) ==
      TargetKind::matches) {
    if (weight || !target_transform.written.is_none()) {
      throw BadKey(weight ? "weight" : "target_transform", "is not for embeddings; remove it");
    }
    return open_matched_texts(*this, located(opening), opening);
  }
  if (corpus) throw BadKey("corpus", "is for embeddings; set objective: embedding, or remove it");
  if (text.size() > 2) {
    throw BadKey("text", "takes one column or two; join the others in the file, or set objective: embedding");
  }
  if (!text.empty() || opening.needs.is_for_text || opening.fitted_for(DataKind::text) != nullptr) {
    if (!types.children.empty()) throw BadKey("types", "the text is the only input; remove this key");
    return open_text_table(for_heads(opening.needs), located(opening), opening);
  }
  if (tokenizer || seq_len) {
    throw BadKey(tokenizer ? "tokenizer" : "seq_len", "is for a column of text; name one in `text`");
  }
  return open_columns(for_heads(opening.needs), located(opening), opening);
}

}  // namespace trainctl
