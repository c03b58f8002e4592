#include "data/embedding/matched_columns.h"

#include "base/text.h"

namespace trainctl {
namespace {

/// Such as negative, negative_2, or neg.0 for the first item of a list.
bool is_named_like_negative(const std::string& column) {
  const std::string name = lower(column);
  const std::string stem = name.substr(0, name.find_last_not_of("0123456789._ ") + 1);
  return is_among(stem, {"negative", "negatives", "neg", "hard_negative", "hard_negatives", "hard_neg"});
}

}  // namespace

std::optional<std::string> usual_score_column(const RowSource& rows) {
  return first_column_among(rows, {"score", "label", "relevance", "relevant", "is_relevant", "similarity",
                                   "is_duplicate", "is_selected", "is_match", "clicked", "target", "rating", "grade"});
}

std::string meaning_of(const MatchedColumns& columns) {
  const std::vector<std::string>& texts = columns.texts;
  if (texts.size() == 1) {
    return cat("texts in ", texts[0], " belong together if they have the same ", columns.target.value());
  }
  if (columns.target) return cat(*columns.target, " says how alike ", texts[0], " and ", texts[1], " are");
  return cat("the text in ", texts[0], " belongs with that in ", texts[1],
             texts.size() > 2 ? ", and not with those in " + few_of(std::span(texts).subspan(2)) : "");
}

MatchedColumns usual_matched_columns(const RowSource& rows) {
  const auto query = first_column_among(rows, {"anchor", "query", "question"});
  const auto match = first_column_among(rows, {"positive", "pos", "pos.0", "positives.0", "positive.0", "passage",
                                               "document", "doc", "context", "answer", "text"});
  if (query && match) {
    MatchedColumns found{.texts = {*query, *match}, .is_for_search = true};
    std::ranges::copy_if(rows.columns(), std::back_inserter(found.texts), is_named_like_negative);
    if (found.texts.size() == 2) found.target = usual_score_column(rows);
    return found;
  }
  const auto first = first_column_among(rows, {"sentence1", "text1", "question1", "sentence_a", "text_a"});
  const auto second = first_column_among(rows, {"sentence2", "text2", "question2", "sentence_b", "text_b"});
  if (first && second) return {.texts = {*first, *second}, .target = usual_score_column(rows)};

  const auto text = first_column_among(rows, {"text", "sentence"});
  const auto label = first_column_among(rows, {"label", "category", "class", "intent"});
  return text && label ? MatchedColumns{.texts = {*text}, .target = label} : MatchedColumns();
}

}  // namespace trainctl
