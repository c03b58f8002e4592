#pragma once

#include "data/table/table_survey.h"

namespace trainctl {

/// So few different values that they may as well be categories.
inline constexpr std::size_t few_values = 20;
/// A category with so many rows can be learnt from.
inline constexpr std::int64_t learnable_count = 5;

bool is_id(const std::string& name, const ColumnSurvey& column, bool omits_first_name);

/// Whether next to none of its values occurs often enough to learn from.
bool is_free_text(const ColumnSurvey& column);

/// What its cells are. Throws for a column that is of two kinds, with `remedy` as the way to have categories.
ColumnType content_type(const std::string& name, const ColumnSurvey& column, const std::string& remedy);

/// That of a column of numbers; empty for none.
std::string unit_of(const ColumnSurvey& column);

/// A column of numbers that are all dates from 1980 to 2060 in one unit.
struct NumberedDates {
  std::string unit;
  SeriesStats series;
};

std::optional<NumberedDates> numbered_dates(const ColumnSurvey& column);

/// The parts of the calendar that vary in a column of dates, and that its trend does not already tell.
std::vector<DatePart> telling_parts(const SeriesStats& dates);

}  // namespace trainctl
