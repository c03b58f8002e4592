#include "inference/prediction_writer.h"

#include "base/table.h"
#include "io/tabular/cell_values.h"

namespace trainctl {

void PredictionWriter::write(const Tensor& predictions, std::span<const std::string> ids) {
  const Tensor dense = predictions.to(at::kDouble).contiguous();
  const std::int64_t classes = dense.dim() == 3 ? dense.size(2) : 0;
  if (columns_.empty()) start(dense.size(1), classes);
  std::span values(dense.const_data_ptr<double>(), static_cast<std::size_t>(dense.numel()));
  for (std::size_t sample = 0; std::cmp_less(sample, dense.size(0)); ++sample) {
    if (!ids.empty()) add_text(ids[sample]);
    for (std::int64_t target = 0; target < dense.size(1); ++target) {
      classes > 0 ? add_class(values.first(classes_.size())) : add_number(values[0]);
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
  if (!id_column_.empty()) columns_.push_back(id_column_);
  for (std::int64_t target = 0; target < targets; ++target) {
    const std::string suffix = targets == 1 ? "" : cat('_', target);
    columns_.push_back("prediction" + suffix);
    if (classes > 0) columns_.push_back("confidence" + suffix);
    for (std::int64_t label = 0; options_.with_probabilities && label < classes; ++label) {
      columns_.push_back(cat("probability", suffix, '_', data_.class_name(label)));
    }
  }
  for (std::int64_t label = 0; label < classes; ++label) classes_.push_back(data_.class_name(label));
  if (options_.as_json_lines) return;
  for (const std::string& name : columns_) add_text(name);
}

void PredictionWriter::add_class(std::span<const double> probabilities) {
  const auto best = std::ranges::max_element(probabilities);
  const std::string& name = classes_[static_cast<std::size_t>(best - probabilities.begin())];
  const double number = read_number(name).with_point;
  if (std::isnan(*best)) {
    add_number(*best);
  } else if (!std::isnan(number) && json_number(number) == name) {
    options_.as_json_lines ? add(json_value(number)) : add_csv(name);
  } else {
    add_text(name);
  }
  add_number(*best);
  if (!options_.with_probabilities) return;
  for (const double probability : probabilities) add_number(probability);
}

void PredictionWriter::add_text(const std::string& text) {
  options_.as_json_lines ? add(text) : add_csv(csv_field(text));
}

void PredictionWriter::add_number(double value) {
  // Nine digits hold a float32. A target far from zero needs more.
  const int digits = std::abs(data_.target_mean) > 100 * data_.target_stddev ? 15 : 9;
  const std::string text = std::isfinite(value) ? significant(value, digits) : "";
  options_.as_json_lines ? add(json_value(read_number(text).with_point)) : add_csv(text);
}

void PredictionWriter::add(OrderedJson value) {
  object_.emplace_back(columns_[object_.size()], std::move(value));  // By key, it would search them all.
  if (object_.size() == columns_.size()) lines_ += json_line(std::exchange(object_, {})) + '\n';
}

void PredictionWriter::add_csv(std::string_view field) {
  column_ = (column_ + 1) % columns_.size();
  lines_ += field;
  lines_ += column_ == 0 ? '\n' : ',';
}

}  // namespace trainctl
