#include "data/table/table_fitting.h"

#include <algorithm>
#include <numeric>

#include "data/class_order.h"
#include "data/table/column_types.h"
#include "data/table/moments.h"

namespace trainctl {

namespace {

std::vector<std::string> most_frequent(const std::vector<std::string>& keys, const std::vector<std::int64_t>& counts,
                                       std::optional<std::int64_t> most, bool is_coded) {
  // An embedding costs next to nothing, where a one-hot input widens every sample.
  const std::int64_t always_kept = is_coded ? 100'000 : 100;
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t code) { return std::pair(-counts[code], std::string_view(keys[code])); });
  std::vector<std::string> kept;
  for (const std::size_t code : order) {
    const bool has_room = std::ssize(kept) < most.value_or(always_kept) || (!most && counts[code] >= learnable_count);
    if (counts[code] > 0 && has_room) kept.push_back(keys[code]);
  }
  std::ranges::sort(kept, comes_before);
  return kept;
}

void fit_scale(const Moments& moments, double rows, Feature& feature) {
  feature.mean = feature.origin + moments.mean();
  feature.stddev = moments.stddev();
  feature.flags_blanks = moments.count + moments.infinities < rows;
  feature.range = ValueRange{feature.origin + moments.range.least, feature.origin + moments.range.greatest};
  if (moments.range.greatest - moments.range.least > rounding_of(feature)) return;
  // Nothing can be learnt from a constant, so every value becomes it. Only infinities must stay apart from it.
  const double room = moments.infinities > 0 ? 1 : 0;
  feature.stddev = 1;
  feature.range = ValueRange{feature.mean - room, feature.mean + room};
}

/// Less the mean, one huge outlier would leave float32 no digits for the other values. The median keeps them.
void centre_on_median(const TableRows& rows, std::span<const std::int64_t> indices, std::size_t input,
                      Feature& feature) {
  constexpr std::size_t rows_looked_at = 1000;
  std::vector<float> values;
  for (std::size_t i = 0; i < indices.size(); i += 1 + (indices.size() / rows_looked_at)) {
    if (const float value = rows.row(indices[i])[input]; std::isfinite(value)) values.push_back(value);
  }
  if (values.empty() || !feature.range || feature.range->margin() == 0) return;
  std::ranges::sort(values);
  feature.mean = feature.origin + values[values.size() / 2];
}

TensorInput input_named(const std::string& name, const TableInfo& table) {
  if (name == row_of_features) return {name, {table.width()}};
  const Feature& feature = *std::ranges::find(table.features, name, &Feature::name);
  return {name, {1}, feature.is_coded, feature.is_coded ? std::ssize(feature.categories) + 1 : 0};
}

}  // namespace

double rounding_of(const Feature& feature) {
  // Times and the like are large, and differ only in digits that float32 lacks.
  const bool may_be_float32 = feature.type == ColumnType::number && std::abs(feature.mean) < 1e5;
  return (may_be_float32 ? 2.5e-7 : 1e-14) * std::abs(feature.mean);
}

void fit_features(const TableRows& rows, std::span<const std::int64_t> indices,
                  std::optional<std::int64_t> max_categories, const ModelNeeds& needs, DataInfo& info) {
  const std::vector<TableColumn>& columns = rows.plan().inputs;
  std::vector<Moments> moments(columns.size());
  std::vector<std::vector<std::int64_t>> counts(columns.size());
  for (std::size_t input = 0; input < columns.size(); ++input) counts[input].resize(rows.vocabulary(input).keys.size());
  for (const std::int64_t index : indices) {
    const float* row = rows.row(index);
    for (std::size_t input = 0; input < columns.size(); ++input) {
      if (columns[input].type == ColumnType::category) {
        ++counts[input][static_cast<std::size_t>(row[input])];
      } else if (!std::isnan(row[input])) {
        moments[input].add(row[input]);
      }
    }
  }
  const auto table = std::make_shared<TableInfo>();
  info.table = table;
  for (std::size_t input = 0; input < columns.size(); ++input) {
    const TableColumn& column = columns[input];
    Feature feature{.name = column.name,
                    .type = column.type,
                    .part = column.part,
                    .notation = column.notation,
                    .origin = column.origin.value_or(0),
                    .is_coded = column.type == ColumnType::category && (needs.takes_category_codes || column.is_named),
                    .is_named = column.is_named};
    if (feature.type == ColumnType::category) {
      feature.categories = most_frequent(rows.vocabulary(input).keys, counts[input],
                                         column.part ? std::nullopt : max_categories, feature.is_coded);
    } else {
      fit_scale(moments[input], static_cast<double>(indices.size()), feature);
      if (needs.takes_category_codes) centre_on_median(rows, indices, input, feature);
    }
    if (feature.is_named) feature.range.reset();
    table->features.push_back(feature);
  }
  info.inputs.clear();
  for (const std::string& name : rows.plan().input_names) info.inputs.push_back(input_named(name, *table));
  info.input_shape = info.inputs.empty() ? std::vector{table->width()} : info.inputs[0].shape;
}

}  // namespace trainctl
