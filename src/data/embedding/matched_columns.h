#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/tabular/row_source.h"

namespace trainctl {

/// The columns of a table that say which texts belong together.
struct MatchedColumns {
  std::vector<std::string> texts;
  std::optional<std::string> target;  ///< A class for one text, and a score for two.
  /// Whether the names speak of a query and what is found for it, and not just of two texts.
  bool is_for_search = false;
};

/// In words.
std::string meaning_of(const MatchedColumns& columns);

/// By the names that sentence-transformers and public data sets give them. It has no texts if there are none such.
MatchedColumns usual_matched_columns(const RowSource& rows);

/// A column that is named as a pair's score usually is.
std::optional<std::string> usual_score_column(const RowSource& rows);

}  // namespace trainctl
