#include "objectives/classification.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/one_hot.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <span>

#include "base/error.h"
#include "core/device.h"
#include "metrics/registry.h"
#include "objectives/loss_sum.h"
#include "objectives/predictions.h"

namespace trainctl {

Classification::Classification(TargetInfo target, Options options)
    : target_(std::move(target)),
      classes_(options.classes),
      layout_(options.layout),
      is_one_vs_rest_(options.is_one_vs_rest),
      threshold_(options.threshold),
      class_weights_(std::move(options.class_weights)) {
  if (class_weights_.empty()) return;
  weights_ = at::from_blob(class_weights_.data(), {std::ssize(class_weights_)}, at::kDouble).to(at::kFloat);
}

Tensor Classification::scores(const Tensors& outputs) const {
  const Tensor& output = outputs[0];
  // Softmax over (0, score) is the sigmoid of the score.
  if (layout_ == ScoreLayout::single) return at::constant_pad_nd(output.reshape({output.size(0), -1, 1}), {1, 0});
  const Tensor ordered = layout_ == ScoreLayout::channels ? output.movedim(1, -1) : output;
  return ordered.reshape({output.size(0), -1, ordered.size(-1)});
}

double Classification::count_targets(const Batch& batch) const {
  const Tensor targets = batch.targets.cpu().contiguous();
  double count = 0;
  for (const std::int64_t label :
       std::span(targets.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(targets.numel()))) {
    if (label != ignored_target) {
      count += class_weights_.empty() ? 1 : class_weights_.at(static_cast<std::size_t>(label));
    }
  }
  return count;
}

Tensor Classification::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const Tensor labels = to_device_of(batch.targets, outputs[0]);
  if (is_one_vs_rest_) {
    const Tensor targets = at::one_hot(labels.clamp_min(0), classes_)
                               .to(outputs[0].scalar_type())
                               .mul(1 - batch.smoothing)
                               .add(batch.smoothing / static_cast<double>(classes_));
    const Tensor counts = labels.ne(ignored_target).unsqueeze(1).to(targets.scalar_type());
    return weighted_sum_of_loss(targets, batch, [&](std::int64_t reduction) {
      return at::binary_cross_entropy_with_logits(outputs[0], targets, counts, {}, reduction);
    });
  }
  const bool is_matrix = layout_ == ScoreLayout::last && outputs[0].dim() == 2;
  const Tensor rows = is_matrix ? outputs[0] : scores(outputs).flatten(0, 1);
  const Tensor weights = to_device_of(weights_, labels);
  if (!batch.side.contains(sample_weights)) {
    return summed_cross_entropy(rows, labels.flatten(), weights, batch.smoothing);
  }
  return weighted_sum_of_loss(rows, batch, [&](std::int64_t reduction) {
    return at::cross_entropy_loss(rows, labels.flatten(), weights, reduction, ignored_target, batch.smoothing);
  });
}

Tensor Classification::target_weights(const Batch& batch) const {
  Tensor of_samples = batch.side_input(sample_weights);
  if (!weights_.defined()) return of_samples;
  const Tensor of_classes = weights_.index_select(0, batch.targets.masked_select(batch.targets.ne(ignored_target)));
  return of_samples.defined() ? of_classes.mul(of_samples) : of_classes;
}

void Classification::calibrate(const Calibration& calibration) {
  positive_class_ = calibration.positive_class;
  const auto chosen = calibration.metrics.find(threshold_metric);
  if (threshold_.rule && chosen != calibration.metrics.end()) threshold_.value = chosen->second;
}

bool Classification::set_threshold(double threshold) {
  if (has_two_classes()) threshold_ = {.value = threshold};
  return has_two_classes();
}

double Classification::chosen_threshold() const {
  if (threshold_.value) return *threshold_.value;
  throw Error(ExitCode::bad_recipe,
              "threshold: the checkpoint was saved before an evaluation chose it; use a later one, or give predict "
              "--threshold");
}

MetricList Classification::metrics() const {
  if (!threshold_) return class_metrics(classes_ == 2);
  // The run is judged by what its threshold is chosen for.
  std::string_view first = threshold_.rule == ThresholdRule::f1 ? "F1" : "Accuracy";
  if (threshold_.rule == ThresholdRule::balanced_accuracy) first = "BalancedAccuracy";
  MetricList all = threshold_metrics();
  std::ranges::stable_partition(all, [&](const Metric* metric) { return metric->name == first; });
  return all;
}

MetricList Classification::training_metrics() const { return {class_metrics(false).front()}; }

MetricOptions Classification::metric_options() const {
  const bool has_reversed_ids = target_.name_of(0) == "1" && target_.name_of(1) == "0";
  return {.classes = classes_,
          .class_named_1 = has_reversed_ids ? 0 : 1,
          .threshold = threshold_.value.value_or(0.5),
          .threshold_class = positive_class_,
          .threshold_rule = threshold_.rule};
}

Scored Classification::score(const Tensors& outputs, const Batch& batch) const {
  const Tensor counted = batch.targets.flatten().ne(ignored_target).nonzero().flatten();
  return {.outputs = index_select(scores(outputs).flatten(0, 1), 0, counted),
          .targets = to_device_of(batch.targets.flatten().index_select(0, counted), outputs[0]),
          .count = static_cast<double>(counted.numel())};
}

std::vector<PredictedColumn> Classification::predict(const Tensors& outputs, const Batch& /*batch*/,
                                                     bool with_probabilities) const {
  const Tensor probabilities = outputs.empty() ? at::empty({0, c10::multiply_integers(target_.shape), classes_})
                                               : scores({outputs[0].cpu()}).softmax(-1);
  const auto name_of = [&](std::int64_t label) { return target_.name_of(label); };
  if (!threshold_) return class_columns(probabilities, name_of, with_probabilities);
  return class_columns(probabilities, name_of, with_probabilities, [&, least = chosen_threshold()](const double* row) {
    return row[positive_class_] > least ? positive_class_ : 1 - positive_class_;
  });
}

Assets Classification::export_files() const {
  Assets files = labels_file(target_, classes_);
  if (threshold_) {
    files["threshold.json"] = cat("{\"positive_class\": ", in_quotes(target_.name_of(positive_class_)),
                                  ", \"threshold\": ", chosen_threshold(), "}\n");
  }
  return files;
}

}  // namespace trainctl
