#include "data/table/table_text.h"

#include <ATen/ops/empty.h>

#include <atomic>
#include <ranges>

#include "base/log.h"
#include "data/embedding/matched_columns.h"
#include "data/table/queries.h"
#include "data/table/table_dataset.h"
#include "data/text/text_info.h"
#include "data/text/token_dataset.h"
#include "text/corpus/corpus_tokens.h"

namespace trainctl {
namespace {

class LabelledText final : public TokenDataset {
 public:
  LabelledText(std::shared_ptr<const TableRows> rows, DatasetPtr table, TokenBatching batching)
      : TokenDataset(table->info(), std::move(batching)), rows_(std::move(rows)), table_(std::move(table)) {}

  std::int64_t size() const override { return table_->size(); }
  std::int64_t label(std::int64_t index) const override { return table_->label(index); }
  std::int64_t label_in(std::size_t part, std::int64_t index) const override { return table_->label_in(part, index); }
  std::string origin(std::int64_t index) const override { return table_->origin(index); }
  DataIdentity identify() const override { return has_queries() ? identify_by_query(*rows_) : table_->identify(); }
  bool is_sequential() const override { return false; }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    Batch batch = TokenDataset::gather(indices, augmentation);
    batch.take_targets(table_->gather(indices, augmentation));
    if (!has_queries()) return batch;
    const Tensor& keys = batch.side[query_keys] = at::empty({std::ssize(indices)}, at::kLong);
    std::ranges::transform(indices, keys.data_ptr<std::int64_t>(),
                           [&](std::int64_t index) { return query_key(*rows_, index); });
    return batch;
  }

  DatasetPtr fitted_on(std::span<const std::int64_t> indices) const override {
    const DatasetPtr fitted = table_->fitted_on(indices);
    return fitted ? std::make_shared<LabelledText>(rows_, fitted, batching()) : nullptr;
  }

 private:
  bool has_queries() const { return info().target.objective == reranking_objective; }

  TokenRow row(std::int64_t index) const override {
    std::vector<TokenIds> texts;
    for (const std::string& text : rows_->texts(index)) texts.push_back(tokenizer().encode(text));
    FramedText framed = tokenizer().frame(std::move(texts), length());
    if (framed.is_cut && !has_cut_.exchange(true)) {
      log::info(batching().source, ": some texts have more than ", length(), " tokens, and lose their end");
    }
    return {.ids = std::move(framed.ids), .types = std::move(framed.types)};
  }

  std::shared_ptr<const TableRows> rows_;
  DatasetPtr table_;
  mutable std::atomic<bool> has_cut_ = false;
};

std::vector<std::string> characters_in(RowSource& source, const std::vector<std::string>& columns) {
  CharacterSet characters;
  for (const std::string& name : columns) {
    for (const std::size_t column = column_named(source, name, "text"); source.next();) {
      characters.add(source.cells()[column].str());
    }
    source.rewind();
  }
  return characters.characters();
}

/// The column with the most text, apart from the target. It rewinds.
std::string wordiest_column(RowSource& source, const std::vector<std::string>& targets) {
  constexpr int rows_looked_at = 1000;
  std::vector<std::size_t> sizes(source.columns().size());
  for (int row = 0; row < rows_looked_at && source.next(); ++row) {
    for (std::size_t column = 0; column < sizes.size(); ++column) sizes[column] += source.cells()[column].text.size();
  }
  source.rewind();
  for (std::size_t column = 0; column < sizes.size(); ++column) {
    if (is_part_of_target(source, column, targets)) sizes[column] = 0;
  }
  const auto most = std::ranges::max_element(sizes);
  if (*most == 0) {
    throw Error(ExitCode::bad_data, source.path(), ": has no column of text beside ", few_of(targets),
                "; check `delimiter`");
  }
  return source.columns()[static_cast<std::size_t>(most - sizes.begin())];
}

void report_blank_texts(const TableRows& rows, const fs::path& file) {
  const auto is_blank = [&](std::int64_t row) {
    return std::ranges::all_of(rows.texts(row), [](const std::string& text) { return trim(text).empty(); });
  };
  auto blank_rows = std::views::iota(std::int64_t{0}, rows.size()) | std::views::filter(is_blank);
  const auto count = static_cast<std::int64_t>(std::ranges::distance(blank_rows));
  if (count == 0) return;
  if (count == rows.size()) {
    throw Error(ExitCode::bad_data, file, ": the text is blank in every row; name the column that has it with `text`");
  }
  log::warning(rows.origin(blank_rows.front()), ": the text is blank in ", counted(count, "row"),
               ", starting here; set blanks to drop, or they count as empty texts");
}

}  // namespace

DatasetPtr open_text_table(const TableData& settings, const fs::path& file, const Opening& opening) {
  const DataInfo* fitted = opening.fitted_for(DataKind::text);
  if (fitted != nullptr && (fitted->target.is_for_each_token() || fitted->text.sentences)) fitted = nullptr;
  if (fitted == nullptr && !settings.target && !opening.needs.takes_named_targets) {
    throw BadKey("target", "missing; name the column to predict");
  }
  const bool fits_target = fitted == nullptr || opening.refits_targets;
  const std::unique_ptr<RowSource> source = settings.open_file(file, fitted);

  std::vector<std::string> columns = settings.text;
  for (std::string& name : columns) name = source->columns()[column_named(*source, name, "text")];
  if (columns.empty() && !fits_target) columns = fitted->text.columns;
  if (columns.empty() && opening.needs.wants_pairs) {
    const MatchedColumns usual = usual_matched_columns(*source);
    if (usual.texts.size() == 2) columns = usual.texts;
  }
  if (columns.empty()) {
    columns = {wordiest_column(*source, settings.target_columns(fitted))};
    log::info(file, ": taking ", columns[0], " for the text; name another column with `text`");
  }
  const DataInfo text = text_info({TargetKind::classes, settings.seq_len, settings.tokenizer, "tokenizer",
                                   [&] { return characters_in(*source, columns); }},
                                  opening);
  DataInfo info = fitted != nullptr ? *fitted : text;
  info.input_shape = text.input_shape;
  info.inputs = text.inputs;
  info.text = text.text;
  info.text.columns = columns;
  return read_labelled_text(
      *source, settings, {.fitted = &info, .fits_target = fits_target, .split = opening.split, .needs = opening.needs},
      opening.needs.pads_to_longest());
}

DatasetPtr read_labelled_text(RowSource& source, const TableData& settings, const TableUse& use, bool pads_to_longest) {
  const auto rows = std::make_shared<TableRows>(plan_table(source, settings, use));
  rows->read(source);
  rows->report_rows(source.path());
  report_blank_texts(*rows, source.path());
  const DatasetPtr table = table_dataset(rows, use, std::nullopt);
  if (table->info().target.objective == reranking_objective) require_something_to_rank(*rows, source.path());
  return with_texts(rows, table, source.path(), pads_to_longest);
}

DatasetPtr with_texts(std::shared_ptr<const TableRows> rows, DatasetPtr table, const fs::path& file,
                      bool pads_to_longest) {
  return std::make_shared<LabelledText>(std::move(rows), std::move(table), TokenBatching{file, pads_to_longest});
}

}  // namespace trainctl
