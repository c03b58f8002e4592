#include "inference/prediction_writer.h"

#include <cmath>

#include "base/json_text.h"
#include "base/table.h"
#include "base/text.h"
#include "io/tabular/cell_values.h"

namespace trainctl {
namespace {

std::string number_text(double value, int digits) { return std::isfinite(value) ? significant(value, digits) : ""; }

/// A class such as 3 is written as a number, and one such as 03 as text.
std::optional<double> as_plain_number(const std::string& label) {
  const double number = read_number(label).with_point;
  return !std::isnan(number) && json_number(number) == label ? std::optional(number) : std::nullopt;
}

OrderedJson json_label(const std::string& label) {
  const std::optional<double> number = as_plain_number(label);
  return number ? json_value(*number) : OrderedJson(label);
}

OrderedJson json_entry(const PredictedColumn& column, std::size_t sample) {
  if (const auto* numbers = std::get_if<PredictedColumn::Numbers>(&column.entries)) {
    return json_value(read_number(number_text((*numbers)[sample], column.digits)).with_point);
  }
  if (const auto* labels = std::get_if<PredictedColumn::Labels>(&column.entries)) {
    const std::optional<std::string>& label = (*labels)[sample];
    return label ? json_label(*label) : OrderedJson();
  }
  OrderedJson list = OrderedJson::array();
  for (const std::string& label : std::get<PredictedColumn::Lists>(column.entries)[sample]) {
    list.push_back(json_label(label));
  }
  return list;
}

std::string csv_entry(const PredictedColumn& column, std::size_t sample) {
  if (const auto* numbers = std::get_if<PredictedColumn::Numbers>(&column.entries)) {
    return number_text((*numbers)[sample], column.digits);
  }
  if (const auto* labels = std::get_if<PredictedColumn::Labels>(&column.entries)) {
    const std::string label = (*labels)[sample].value_or("");
    return as_plain_number(label) ? label : csv_field(label);
  }
  return csv_field(join(std::get<PredictedColumn::Lists>(column.entries)[sample], column.delimiter));
}

}  // namespace

void PredictionWriter::write(const std::vector<PredictedColumn>& columns, std::span<const std::string> ids) {
  std::string lines;
  if (!has_header_ && !as_json_lines_) {
    std::vector<std::string> names;
    if (!id_column_.empty()) names.push_back(csv_field(id_column_));
    for (const PredictedColumn& column : columns) names.push_back(csv_field(column.name));
    lines = join(names, ",") + '\n';
  }
  has_header_ = true;

  const std::size_t samples = std::visit([](const auto& entries) { return entries.size(); }, columns.at(0).entries);
  for (std::size_t sample = 0; sample < samples; ++sample) {
    if (as_json_lines_) {
      OrderedJson::object_t object;
      // Adding by key would search all the keys so far.
      if (!ids.empty()) object.emplace_back(id_column_, ids[sample]);
      for (const PredictedColumn& column : columns) object.emplace_back(column.name, json_entry(column, sample));
      lines += json_line(std::move(object)) + '\n';
    } else {
      std::string line = ids.empty() ? "" : csv_field(ids[sample]) + ',';
      for (const PredictedColumn& column : columns) line += csv_entry(column, sample) + ',';
      line.pop_back();
      // Readers skip a blank line, which would shift all later rows.
      lines += line.empty() ? "\"\"" : line;
      lines += '\n';
    }
  }
  sink_.write(lines);
}

}  // namespace trainctl
