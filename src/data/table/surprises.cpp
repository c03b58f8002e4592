#include "data/table/surprises.h"

#include <unordered_set>

#include "base/log.h"
#include "data/table/table_fitting.h"

namespace trainctl {

namespace {

std::string value_text(const Feature& feature, double value) {
  // It was held as a float32, less the origin.
  if (std::abs(value) < 1e-6 * std::abs(feature.origin)) value = 0;
  return feature.type == ColumnType::date && std::isfinite(value) ? date_text(std::round(value))
                                                                  : significant(value, 6);
}

/// For each category's code.
std::vector<bool> lacks_input(const Feature& feature, const Vocabulary& vocabulary) {
  const std::unordered_set<std::string_view> known(feature.categories.begin(), feature.categories.end());
  std::vector<bool> lacks;
  lacks.reserve(vocabulary.keys.size());
  for (const std::string& key : vocabulary.keys) {
    const bool is_blank_date = feature.part && key.empty();  // The date itself counts those.
    lacks.push_back(!is_blank_date && !known.contains(key));
  }
  return lacks;
}

}  // namespace

void Surprises::count(const TableRows& rows, const DataInfo& info) {
  const std::span<const Feature> features = features_of(info);
  std::vector<std::vector<bool>> unknown;
  columns_.resize(features.size());
  for (std::size_t input = 0; input < features.size(); ++input) {
    const Feature& feature = features[input];
    columns_[input].name =
        feature.part ? cat(feature.name, "'s ", Codec<DatePart>::write(*feature.part).text) : feature.name;
    columns_[input].has_categories = feature.type == ColumnType::category;
    unknown.push_back(lacks_input(feature, rows.vocabulary(input)));
  }
  for (std::int64_t index = 0; index < rows.size(); ++index) {
    const float* row = rows.row(index);
    for (std::size_t input = 0; input < features.size(); ++input) {
      const Feature& feature = features[input];
      Column& column = columns_[input];
      if (column.has_categories) {
        const auto code = static_cast<std::size_t>(row[input]);
        if (!unknown[input][code] || column.cells++ > 0) continue;
        const std::string& key = rows.vocabulary(input).keys[code];
        column.example = key.empty() ? "a blank" : in_quotes(key);
      } else if (std::isnan(row[input])) {
        if (!feature.flags_blanks && !feature.part) ++column.blanks;
      } else if (const double value = row[input] + feature.origin; feature.range && feature.range->is_far(value)) {
        // What is constant but for rounding differs from its range by no more than that.
        if (std::abs(value - feature.mean) <= rounding_of(feature) || column.cells++ > 0) continue;
        column.example =
            cat(value_text(feature, value), ", where training had ", value_text(feature, feature.range->least), " to ",
                value_text(feature, feature.range->greatest));
      }
    }
  }
}

void Surprises::report(const fs::path& file) const {
  constexpr std::int64_t most_lines = 10;
  std::int64_t lines = 0;
  for (const Column& column : columns_) {
    if (column.cells + column.blanks == 0 || ++lines > most_lines) continue;
    if (column.blanks > 0) {
      log::warning(file, ": column ", column.name, ": filling ", counted(column.blanks, "blank"),
                   ", where training had none");
    }
    if (column.cells == 0) continue;
    if (column.has_categories) {
      log::info(file, ": column ", column.name, ": zeros stand for ", counted(column.cells, "cell"),
                " with a rare or new category, such as ", column.example);
    } else {
      log::warning(file, ": column ", column.name, ": clipping ", counted(column.cells, "value"), ", such as ",
                   column.example);
    }
  }
  if (lines > most_lines) log::warning(file, ": and so for ", counted(lines - most_lines, "more column"));
}

}  // namespace trainctl
