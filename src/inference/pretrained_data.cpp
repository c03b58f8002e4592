#include "inference/pretrained_data.h"

#include "base/quiet.h"
#include "data/table/table.h"
#include "data/text/text.h"
#include "data/text/text_rows.h"
#include "text/corpus/corpus.h"
#include "train/assembly/run_data.h"

namespace trainctl {
namespace {

void fit_length(DataInfo& data, TextData& settings, Opening opening) {
  if (settings.seq_len) return;
  const std::vector<fs::path> files = list_text_files(opening.datadir.value_or("") / settings.path);
  const TextFormat format = settings.format_of(files, [&] { return data.text.is_chat == true; });
  if (format != TextFormat::plain && format != TextFormat::records) return;
  TextData shortest = settings;
  shortest.seq_len = 1;
  opening.fitted = &data;
  const DatasetPtr dataset = shortest.open(opening);
  const auto* text = dynamic_cast<const TextWindows*>(dataset.get());
  if (text == nullptr) return;

  const Tokenizer& tokenizer = *data.text.tokenizer;
  const std::int64_t frame = std::ssize(tokenizer.opening()) + std::ssize(tokenizer.closing());
  const std::int64_t length = text->tokens() + (data.target.kind == TargetKind::masked_tokens ? frame : -1);
  if (length < data.input_shape[0]) settings.seq_len = length;
}

void fit_columns(DataInfo& data, const TableData& settings, Opening opening) {
  // Only the tokenizer and the length are taken from a description that has tokens for targets.
  DataInfo unfitted = data;
  unfitted.target = {.kind = TargetKind::next_tokens};
  opening.fitted = &unfitted;
  opening.needs.wants_pairs = true;
  if (data.target.has_classes()) opening.needs.targets = TargetKind::classes;
  const DataInfo found = settings.open(opening)->info();
  data.text.columns = found.text.columns;
  // A single score may be a reranker's.
  if (data.target.shape == std::vector<std::int64_t>{1} && found.target.shape == data.target.shape &&
      data.target.objective.empty() && !found.target.objective.empty()) {
    data.target = found.target;
  }
  if (found.target.objective == data.target.objective) data.target.notation = found.target.notation;

  // As in `transformers`, labels may be the numbers of the outputs.
  std::vector<std::string> ids(data.target.names.size());
  for (std::size_t id = 0; id < ids.size(); ++id) ids[id] = cat(id);
  const auto are_all_among = [&](const std::vector<std::string>& names) {
    return std::ranges::all_of(found.target.names,
                               [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
  };
  if (!are_all_among(data.target.names) && are_all_among(ids)) data.target.names = ids;
}

}  // namespace

void fit_to_evaluation_data(DataInfo& data, const Recipe& recipe, const Assets& assets) {
  if (!recipe->val_dataset) return;
  DatasetHparams& settings = *recipe->val_dataset;
  const Opening opening{.datadir = recipe->datadir ? recipe->datadir : settings.own_datadir(),
                        .needs = needs_of_model(recipe, &assets)};
  if (data.text.sentences) {
    data.text.sentences = data.text.sentences->with(opening.needs.sentence_keys);
    return;
  }
  const bool is_exported = data.samples > 0;
  // What is wrong with the data is reported when it is opened to be scored.
  const log::Quiet quiet;
  try {
    auto* text = dynamic_cast<TextData*>(&settings);
    const auto* table = dynamic_cast<const TableData*>(&settings);
    if (text != nullptr && data.target.has_tokens()) fit_length(data, *text, opening);
    if (table != nullptr && !data.target.has_tokens() && !is_exported) fit_columns(data, *table, opening);
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
  }
}

}  // namespace trainctl
