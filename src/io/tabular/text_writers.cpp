#include <charconv>
#include <cmath>
#include <span>

#include "base/json_text.h"
#include "base/table.h"
#include "base/text.h"
#include "io/tabular/cell_values.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {
namespace {

/// How CSV or JSON spells each kind of entry.
struct Spelling {
  std::string_view missing;
  std::string_view separator;
};

constexpr Spelling in_csv{"", ","};
constexpr Spelling in_json{"null", ", "};

/// A class such as 3 is written as a number, and one such as 03 as text.
bool is_plain_number(const std::string& label) {
  const double number = read_number(label).with_point;
  return !std::isnan(number) && json_number(number) == label;
}

std::string vector_text(const PredictedColumn::Vectors& vectors, std::size_t sample, const Spelling& spelling) {
  std::string text;
  std::array<char, 32> digits{};
  for (const float value : std::span(vectors.values).subspan(sample * vectors.width, vectors.width)) {
    const std::string_view number(digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr);
    text.append(std::isfinite(value) ? number : spelling.missing).append(spelling.separator);
  }
  text.resize(text.size() - spelling.separator.size());
  return text;
}

std::string csv_entry(const PredictedColumn& column, std::size_t row) {
  if (const auto* numbers = std::get_if<PredictedColumn::Numbers>(&column.entries)) {
    return std::isfinite((*numbers)[row]) ? significant((*numbers)[row], column.digits) : "";
  }
  if (const auto* labels = std::get_if<PredictedColumn::Labels>(&column.entries)) {
    const std::string label = (*labels)[row].value_or("");
    return is_plain_number(label) ? label : csv_field(label);
  }
  if (const auto* integers = std::get_if<PredictedColumn::Integers>(&column.entries)) return cat((*integers)[row]);
  if (const auto* texts = std::get_if<PredictedColumn::Texts>(&column.entries)) return csv_field((*texts)[row]);
  if (const auto* vectors = std::get_if<PredictedColumn::Vectors>(&column.entries)) {
    return vector_text(*vectors, row, in_csv);
  }
  return csv_field(join(std::get<PredictedColumn::Lists>(column.entries)[row], column.delimiter));
}

std::string csv_header(const PredictedColumns& columns) {
  std::vector<std::string> names;
  for (const PredictedColumn& column : columns) {
    const auto* vectors = std::get_if<PredictedColumn::Vectors>(&column.entries);
    if (vectors == nullptr) names.push_back(csv_field(column.name));
    for (std::size_t i = 0; vectors != nullptr && i < vectors->width; ++i) {
      names.push_back(csv_field(cat(column.name, '_', i)));
    }
  }
  return join(names, ",") + '\n';
}

class CsvWriter final : public PredictionWriter {
 public:
  explicit CsvWriter(ByteSink& sink) : sink_(sink) {}

  void write(const PredictedColumns& nested) override {
    const PredictedColumns columns = with_row_for_each_item(nested, samples_);
    samples_ += nested[0].size();
    std::string lines = std::exchange(has_header_, true) ? "" : csv_header(columns);
    for (std::size_t row = 0; row < columns[0].size(); ++row) {
      std::string line;
      for (const PredictedColumn& column : columns) line += csv_entry(column, row) + ',';
      line.pop_back();
      // Readers skip a blank line, which would shift all later rows.
      lines += line.empty() ? "\"\"" : line;
      lines += '\n';
    }
    sink_.write(lines);
  }

 private:
  ByteSink& sink_;
  std::size_t samples_ = 0;
  bool has_header_ = false;
};

std::string json_label(const std::string& label) { return is_plain_number(label) ? label : json_line(label); }

std::string json_entry(const PredictedColumn& column, std::size_t row) {
  if (const auto* numbers = std::get_if<PredictedColumn::Numbers>(&column.entries)) {
    return json_line(json_value(read_number(significant((*numbers)[row], column.digits)).with_point));
  }
  if (const auto* labels = std::get_if<PredictedColumn::Labels>(&column.entries)) {
    const std::optional<std::string>& label = (*labels)[row];
    return label ? json_label(*label) : "null";
  }
  if (const auto* integers = std::get_if<PredictedColumn::Integers>(&column.entries)) return cat((*integers)[row]);
  if (const auto* texts = std::get_if<PredictedColumn::Texts>(&column.entries)) return json_line((*texts)[row]);
  if (const auto* vectors = std::get_if<PredictedColumn::Vectors>(&column.entries)) {
    return cat('[', vector_text(*vectors, row, in_json), ']');
  }
  std::vector<std::string> labels = std::get<PredictedColumn::Lists>(column.entries)[row];
  for (std::string& label : labels) label = json_label(label);
  return cat('[', join(labels, ", "), ']');
}

/// One for each row.
std::vector<std::string> json_objects(const PredictedColumns& columns) {
  std::vector<std::string> objects(columns[0].size());
  for (const PredictedColumn& column : columns) {
    const std::string key = cat(&column == columns.data() ? "{" : ", ", json_line(column.name), ": ");
    const auto* items = std::get_if<PredictedColumn::Items>(&column.entries);
    const std::vector<std::string> inner = items != nullptr ? json_objects(items->fields) : std::vector<std::string>();
    std::span rest(inner);
    for (std::size_t row = 0; row < objects.size(); ++row) {
      objects[row] += key;
      if (items == nullptr) {
        objects[row] += json_entry(column, row);
      } else {
        objects[row] += cat('[', join(rest.first(items->counts[row]), ", "), ']');
        rest = rest.subspan(items->counts[row]);
      }
    }
  }
  for (std::string& object : objects) object += '}';
  return objects;
}

class JsonLinesWriter final : public PredictionWriter {
 public:
  explicit JsonLinesWriter(ByteSink& sink) : sink_(sink) {}

  void write(const PredictedColumns& columns) override {
    if (columns[0].size() > 0) sink_.write(join(json_objects(columns), "\n") + '\n');
  }

 private:
  ByteSink& sink_;
};

}  // namespace

std::unique_ptr<PredictionWriter> csv_writer(ByteSink& sink) { return std::make_unique<CsvWriter>(sink); }
std::unique_ptr<PredictionWriter> json_lines_writer(ByteSink& sink) { return std::make_unique<JsonLinesWriter>(sink); }

}  // namespace trainctl
