#include "data/table/table_fitting.h"

#include <algorithm>
#include <numeric>

#include "data/class_order.h"
#include "data/table/column_types.h"
#include "data/target_reader.h"

namespace trainctl {

namespace {

/// Of values whose offset has been taken off, so that their squares keep their digits.
struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double infinities = 0;
  ValueRange range;

  void add(double value) {
    if (std::isinf(value)) {
      ++infinities;
      return;
    }
    range = count == 0 ? ValueRange{value, value}
                       : ValueRange{std::min(range.least, value), std::max(range.greatest, value)};
    ++count;
    sum += value;
    squares += value * value;
  }
  double mean() const { return count > 0 ? sum / count : 0; }

  /// 1 for a constant.
  double stddev() const {
    const double variance = count > 0 ? (squares / count) - (mean() * mean()) : 0;
    return variance > std::max(1e-12 * mean() * mean(), 1e-70) ? std::sqrt(variance) : 1;
  }
};

std::vector<std::string> most_frequent(const std::vector<std::string>& keys, const std::vector<std::int64_t>& counts,
                                       std::optional<std::int64_t> most) {
  constexpr std::int64_t always_kept = 100;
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

std::vector<std::string> class_names(const TableRows& rows) {
  std::vector<std::string> names = rows.class_keys().keys;
  std::ranges::sort(names, comes_before);
  for (std::string& name : names) {
    if (read_number(name).is_number()) continue;
    const auto& spellings = rows.classes()[static_cast<std::size_t>(rows.class_keys().codes.at(name))].spellings;
    name = std::ranges::max_element(spellings, {}, [](const auto& spelling) { return spelling.second; })->first;
  }
  return names;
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

TargetInfo fit_classes(const TableRows& rows, const ModelNeeds& needs) {
  TargetInfo target{.names = classes_for_model(class_names(rows), needs), .columns = {rows.plan().target.value().name}};
  target.num_classes = std::ssize(target.names);
  if (target.num_classes == 1) {
    throw BadKey("target", target.column(), " is ", in_quotes(target.names[0]),
                 " in every row, so there is nothing to learn; choose another column");
  }
  return target;
}

TargetInfo fit_numbers(const TableRows& rows, std::span<const std::int64_t> indices, const ModelNeeds& needs) {
  const TableColumn& column = rows.plan().target.value();
  TargetInfo target{.kind = TargetKind::values, .shape = {1}, .columns = {column.name}};
  if (needs.takes_raw_targets) return target;
  const double origin = column.origin.value_or(0);
  Moments moments;
  for (const std::int64_t index : indices) moments.add(rows.target(index) - origin);
  target.mean = origin + moments.mean();
  target.stddev = moments.stddev();
  return target;
}

}  // namespace

double rounding_of(const Feature& feature) {
  // Times and the like are large, and differ only in digits that float32 lacks.
  const bool may_be_float32 = feature.type == ColumnType::number && std::abs(feature.mean) < 1e5;
  return (may_be_float32 ? 2.5e-7 : 1e-14) * std::abs(feature.mean);
}

void fit_features(const TableRows& rows, std::span<const std::int64_t> indices,
                  std::optional<std::int64_t> max_categories, DataInfo& info) {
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
  info.input_shape = {0};
  for (std::size_t input = 0; input < columns.size(); ++input) {
    const TableColumn& column = columns[input];
    Feature feature{.name = column.name,
                    .type = column.type,
                    .part = column.part,
                    .notation = column.notation,
                    .origin = column.origin.value_or(0)};
    if (feature.type == ColumnType::category) {
      feature.categories =
          most_frequent(rows.vocabulary(input).keys, counts[input], column.part ? std::nullopt : max_categories);
    } else {
      fit_scale(moments[input], static_cast<double>(indices.size()), feature);
    }
    table->features.push_back(feature);
    info.input_shape[0] += feature.width();
  }
}

void fit_target(const TableRows& rows, std::span<const std::int64_t> indices, const ModelNeeds& needs, DataInfo& info) {
  const TableColumn& column = rows.plan().target.value();
  TableInfo table = info.table ? *info.table : TableInfo();
  table.target = column.notation;
  info.table = std::make_shared<TableInfo>(std::move(table));
  if (rows.plan().reader) {
    info.target = rows.plan().reader->fit(needs);
  } else if (column.type == ColumnType::category) {
    info.target = fit_classes(rows, needs);
  } else {
    info.target = fit_numbers(rows, indices, needs);
  }
}

}  // namespace trainctl
