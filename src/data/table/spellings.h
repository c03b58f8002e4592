#pragma once

#include "data/table/table_survey.h"

namespace trainctl {

/// The spellings of NA that are words in this column, because its other values are codes of that kind.
std::vector<std::string> words_like_na(const ColumnSurvey& column);

/// Spellings that are of one word and each common, as in Notation. Those of one word are next to each other.
std::vector<std::string> common_spellings(const ColumnSurvey& column);

}  // namespace trainctl
