#include "base/log.h"
#include "data/embedding/matched_texts.h"
#include "data/embedding/text_batches.h"
#include "data/table/queries.h"
#include "data/table/table_rows.h"
#include "draft/draft.h"
#include "draft/text_backbones.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

/// The usual columns, or else those of sentences.
MatchedColumns drafted_columns(RowSource& rows, TableData& table) {
  if (table.text.empty() && usual_matched_columns(rows).texts.empty()) {
    table.text = sentence_columns(rows, table);
    if (table.text.size() == 1 && !table.target) table.target = {{guess_target(rows, table)}};
  }
  if (table.text.size() == 2 && !table.target && table.types.children.empty()) {
    if (const std::optional<std::string> score = usual_score_column(rows)) table.target = {{*score}};
  }
  MatchedColumns columns = matched_columns_for(rows, table, nullptr);
  table.text = columns.texts;
  if (columns.target) table.target = {{*columns.target}};
  return columns;
}

/// Otherwise the pairs are only to be classified.
bool can_be_ranked(RowSource& rows, const MatchedColumns& columns) {
  const log::Quiet said_later;
  try {
    require_something_to_rank(*read_matched_rows(rows, {}, columns, {}), rows.path());
    return true;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return false;
  }
}

}  // namespace

std::string objective_of_pairs(const fs::path& file) {
  if (std::error_code absent; !fs::is_regular_file(file, absent) || !is_named_like_records(file)) return "";
  const std::unique_ptr<RowSource> rows = open_rows(file, {});
  const MatchedColumns columns = usual_matched_columns(*rows);
  if (!columns.is_for_search) return "";
  if (columns.texts.size() > 2) return std::string(embedding_objective);
  // A question with its answer is for a chat model, and a wide table is for more than a search.
  constexpr std::int64_t most_columns = 6;
  const auto is_whole = [](const std::string& name) { return name.find('.') == std::string::npos; };
  if (first_column_among(*rows, {"answer", "answers", "response", "output", "completion"}) ||
      std::ranges::count_if(rows->columns(), is_whole) > most_columns) {
    return "";
  }
  if (!columns.target) return std::string(embedding_objective);
  return can_be_ranked(*rows, columns) ? std::string(reranking_objective) : "";
}

Draft draft_for_embeddings(TableData& table) {
  const std::unique_ptr<RowSource> source = table.open_file(table.path, nullptr);
  const MatchedColumns columns = drafted_columns(*source, table);
  const std::shared_ptr<const TableRows> rows = read_matched_rows(*source, table, columns, {});
  TextSurvey texts;
  for (std::int64_t row = 0; row < rows->size(); ++row) {
    for (const std::string& text : rows->texts(row)) texts.add(text);
    if (columns.texts.size() == 1) texts.add(rows->texts(row)[0]);  // It stands for its partner.
  }
  Draft draft{.about = cat("Tunes embeddings on ", counted(rows->size(), "row"), ": ", in_quotes(meaning_of(columns))),
              .samples = rows->size(),
              .target = {.objective = std::string(embedding_objective)}};
  draft_fine_tuning(draft, TextJob::embedding, texts);
  return draft;
}

Draft draft_for_reranker(TableData& table) {
  const std::unique_ptr<RowSource> source = table.open_file(table.path, nullptr);
  const MatchedColumns columns = drafted_columns(*source, table);
  if (!columns.target || columns.texts.size() != 2) {
    throw BadKey("target",
                 "reranking needs a query, a passage and a label; name the first two in text, and the label here");
  }
  const std::shared_ptr<const TableRows> rows = read_matched_rows(*source, table, columns, {});
  require_something_to_rank(*rows, table.path);
  TextSurvey texts;
  for (std::int64_t row = 0; row < rows->size(); ++row) texts.add(join(rows->texts(row), " "));
  Draft draft{.about = cat("Tunes a reranker on ", counted(rows->size(), "pair"), ". Whole queries are held out"),
              .samples = rows->size(),
              .target = {.objective = std::string(reranking_objective)}};
  draft_fine_tuning(draft, TextJob::reranking, texts);
  return draft;
}

}  // namespace trainctl
