#include "data/table/table_fitting.h"

#include <algorithm>
#include <numeric>

#include "data/class_order.h"

namespace trainctl {

namespace {

/// Of values whose offset has been taken off, so that their squares keep their digits.
struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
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

/// Numbers in their own order, then text.
bool comes_before(const std::string& a, const std::string& b) {
  const auto rank = [](const std::string& key) {
    const double value = read_number(key).with_point;
    return std::tuple(std::isnan(value), std::isnan(value) ? 0 : value, std::string_view(key));
  };
  return rank(a) < rank(b);
}

std::vector<std::string> most_frequent(const std::vector<std::string>& keys, const std::vector<std::int64_t>& counts,
                                       std::int64_t most) {
  std::vector<std::size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t code) { return std::pair(-counts[code], std::string_view(keys[code])); });
  std::vector<std::string> kept;
  for (const std::size_t code : order) {
    if (counts[code] > 0 && std::ssize(kept) < most) kept.push_back(keys[code]);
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

}  // namespace

void fit_features(const TableRows& rows, std::span<const std::int64_t> indices, std::int64_t max_categories,
                  DataInfo& info) {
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
    Feature& feature = table->features.emplace_back(columns[input].name, columns[input].type);
    if (feature.type == ColumnType::category) {
      feature.categories = most_frequent(rows.vocabulary(input).keys, counts[input], max_categories);
    } else {
      feature.mean = columns[input].origin + moments[input].mean();
      feature.notation = columns[input].notation;
      feature.stddev = moments[input].stddev();
      feature.flags_blanks = moments[input].count < static_cast<double>(indices.size());
    }
    info.input_shape[0] += feature.width();
  }
}

void fit_target(const TableRows& rows, std::span<const std::int64_t> indices, const ModelNeeds& needs, DataInfo& info) {
  const TableColumn& column = rows.plan().target.value();
  const bool has_classes = column.type == ColumnType::category;
  Moments moments;
  if (!has_classes) {
    for (const std::int64_t index : indices) moments.add(rows.target(index) - column.origin);
  }
  info.target = column.name;
  info.target_shape.assign(has_classes ? 0 : 1, 1);
  info.target_mean = needs.takes_raw_targets ? 0 : column.origin + moments.mean();
  info.target_stddev = needs.takes_raw_targets ? 1 : moments.stddev();
  info.class_names.clear();
  if (has_classes) info.class_names = classes_for_model(class_names(rows), needs);
  info.num_classes = std::ssize(info.class_names);
  if (info.num_classes == 1) {
    throw BadKey("target", column.name, " is ", in_quotes(info.class_names[0]),
                 " in every row, so there is nothing to learn; choose another column");
  }
}

}  // namespace trainctl
