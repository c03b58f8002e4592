#include "train/prediction_writer.h"

#include "base/encoding.h"
#include "base/table.h"
#include "io/tabular/cell_values.h"

namespace trainctl {

void PredictionWriter::write(const Tensor& predictions, std::span<const std::string> ids) {
  const Tensor dense = predictions.to(at::kDouble).contiguous();
  const std::int64_t classes = dense.dim() == 3 ? dense.size(2) : 0;
  if (columns_.empty()) start(dense.size(1), classes);
  std::span values(dense.const_data_ptr<double>(), static_cast<std::size_t>(dense.numel()));
  for (std::size_t sample = 0; std::cmp_less(sample, dense.size(0)); ++sample) {
    if (!ids.empty()) add(text_field(ids[sample]));
    for (std::int64_t target = 0; target < dense.size(1); ++target) {
      classes > 0 ? add_class(values.first(classes_.size())) : add(number_field(values[0]));
      values = values.subspan(std::max<std::size_t>(classes_.size(), 1));
    }
  }
  sink_.write(std::exchange(lines_, {}));
}

void PredictionWriter::finish() {
  if (columns_.empty()) start(c10::multiply_integers(data_.target_shape), data_.num_classes);
  sink_.write(lines_);
}

void PredictionWriter::start(std::int64_t targets, std::int64_t classes) {
  if (options_.with_probabilities && classes == 0) {
    throw Error(ExitCode::bad_recipe, "--probabilities: the model predicts values, not classes; remove it");
  }
  if (!id_column_.empty()) columns_.push_back(text_field(id_column_));
  for (std::int64_t target = 0; target < targets; ++target) {
    const std::string suffix = targets == 1 ? "" : cat('_', target);
    columns_.push_back(text_field("prediction" + suffix));
    if (classes > 0) columns_.push_back(text_field("confidence" + suffix));
    for (std::int64_t label = 0; options_.with_probabilities && label < classes; ++label) {
      columns_.push_back(text_field(cat("probability", suffix, '_', data_.class_name(label))));
    }
  }
  for (std::int64_t label = 0; label < classes; ++label) {
    const std::string name = data_.class_name(label);
    classes_.push_back(json_number(read_number(name).with_point) == name && name != "null" ? name : text_field(name));
  }
  if (!options_.as_json_lines) lines_ = join(columns_, ",") + '\n';
}

void PredictionWriter::add_class(std::span<const double> probabilities) {
  const auto best = std::ranges::max_element(probabilities);
  add(std::isnan(*best) ? number_field(*best) : classes_[static_cast<std::size_t>(best - probabilities.begin())]);
  add(number_field(*best));
  if (!options_.with_probabilities) return;
  for (const double probability : probabilities) add(number_field(probability));
}

void PredictionWriter::add(std::string_view field) {
  if (options_.as_json_lines) lines_ += cat(column_ == 0 ? "{" : " ", columns_[column_], ": ");
  lines_ += field;
  column_ = (column_ + 1) % columns_.size();
  if (column_ == 0 && options_.as_json_lines) lines_ += '}';
  lines_ += column_ == 0 ? '\n' : ',';
}

std::string PredictionWriter::text_field(const std::string& text) const {
  return options_.as_json_lines ? json_text(text) : csv_field(text);
}

std::string PredictionWriter::number_field(double value) const {
  if (!std::isfinite(value)) return options_.as_json_lines ? "null" : "";
  // Nine digits hold a float32. A target far from zero needs more.
  return significant(value, std::abs(data_.target_mean) > 100 * data_.target_stddev ? 15 : 9);
}

}  // namespace trainctl
