#include "nn/classification.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/one_hot.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/device.h"
#include "nn/class_metrics.h"
#include "nn/loss_sum.h"

namespace trainctl {

namespace {

template <class T>
void append_to(std::vector<T>& values, const Tensor& tensor) {
  const Tensor dense = tensor.cpu().contiguous();
  values.insert(values.end(), dense.const_data_ptr<T>(), dense.const_data_ptr<T>() + dense.numel());
}

}  // namespace

void count_classes(const Tensor& targets, std::int64_t classes, Tally& tally) {
  if (!tally.wants_baseline) return;
  std::vector<std::int64_t> labels;
  append_to(labels, targets);
  tally.by_output.resize(static_cast<std::size_t>(classes));
  for (const std::int64_t label : labels) {
    if (label != ignored_target) ++tally.by_output.at(static_cast<std::size_t>(label));
  }
}

Classification::Classification(std::int64_t classes, ScoreLayout layout, std::vector<double> class_weights)
    : classes_(classes), layout_(layout), class_weights_(std::move(class_weights)) {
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
  if (is_one_against_rest_) {
    const Tensor targets = at::one_hot(labels.clamp_min(0), classes_)
                               .to(outputs[0].scalar_type())
                               .mul(1 - batch.smoothing)
                               .add(batch.smoothing / static_cast<double>(classes_));
    const Tensor counts = labels.ne(ignored_target).unsqueeze(1).to(targets.scalar_type());
    return sum_of_loss(targets, [&](std::int64_t reduction) {
      return at::binary_cross_entropy_with_logits(outputs[0], targets, counts, {}, reduction);
    });
  }
  const bool is_matrix = layout_ == ScoreLayout::last && outputs[0].dim() == 2;
  return summed_cross_entropy(is_matrix ? outputs[0] : scores(outputs).flatten(0, 1), labels.flatten(),
                              to_device_of(weights_, labels), batch.smoothing);
}

std::vector<std::string> Classification::metric_names() const {
  std::vector<std::string> names = {"Accuracy", "CrossEntropy", "F1", "AUROC", "MatthewsCorrCoef"};
  if (classes_ == 2) names.insert(names.end(), {"AveragePrecision", "BinaryF1Score"});
  return names;
}

void Classification::tally(const Tensors& outputs, const Batch& batch, Tally& tally) const {
  const Tensor counts = batch.targets.flatten().ne(ignored_target).nonzero().flatten();
  const Tensor labels = to_device_of(batch.targets.flatten().index_select(0, counts), outputs[0]);
  const Tensor rows = index_select(scores(outputs).flatten(0, 1), 0, counts);
  const Tensor predicted = rows.argmax(-1);
  tally.sums["targets"] += static_cast<double>(labels.numel());
  tally.sums["correct"] += predicted.eq(labels).sum().item<double>();
  tally.sums["loss"] += at::cross_entropy_loss(rows, labels, {}, at::Reduction::None).sum(at::kDouble).item<double>();

  if (tally.counts_confusions && classes_ <= most_confusion_classes) {
    std::vector<std::int64_t> cells;
    append_to(cells, labels.mul(classes_).add(predicted));
    tally.confusions.resize(static_cast<std::size_t>(classes_ * classes_));
    for (const std::int64_t cell : cells) ++tally.confusions.at(static_cast<std::size_t>(cell));
  }

  count_classes(batch.targets, classes_, tally);

  const auto ranks_samples = [](const std::string& name) { return name == "AUROC" || name == "AveragePrecision"; };
  if (std::ranges::none_of(tally.wanted, needs_every_sample)) return;
  append_to(tally.labels, labels);
  append_to(tally.predicted, predicted);
  if (std::ranges::any_of(tally.wanted, ranks_samples)) append_to(tally.values, rows.softmax(-1).to(at::kFloat));
}

double Classification::metric(std::string_view name, const Tally& tally) const {
  const Numbers& sums = tally.sums;
  if (sums.empty()) return std::nan("");
  if (name == "Accuracy") return sums.at("correct") / sums.at("targets");
  if (name == "CrossEntropy") return sums.at("loss") / sums.at("targets");
  if (name == "AUROC") return area_under_roc(tally.labels, tally.values, classes_);
  if (name == "MatthewsCorrCoef") return matthews_correlation(tally.labels, tally.predicted, classes_);
  if (name == "AveragePrecision") return average_precision(tally.labels, tally.values, tally.positive_class);
  // Composer's BinaryF1Score is that of class 1, as GLUE defines it.
  return f1_score(tally.labels, tally.predicted, classes_, name == "F1" ? tally.positive_class : output_of_id_1_);
}

double Classification::baseline(std::string_view name, const Tally& tally) const {
  const std::vector<double>& counts = tally.by_output;
  if (counts.empty()) return std::nan("");
  if (name == "Accuracy") return largest_share(counts);
  if (name == "CrossEntropy") return entropy_of(counts);
  if (name == "AUROC") return 0.5;
  if (name == "MatthewsCorrCoef") return 0;
  const auto share_of = [&](std::int64_t label) {
    return counts.at(static_cast<std::size_t>(label)) / tally.sums.at("targets");
  };
  if (name == "AveragePrecision") return share_of(tally.positive_class);
  // Always naming one class has a recall of 1 and a precision of its share.
  const auto f1_of = [](double share) { return 2 * share / (1 + share); };
  if (classes_ == 2) return f1_of(share_of(name == "F1" ? tally.positive_class : output_of_id_1_));
  const auto present = std::ranges::count_if(counts, [](double count) { return count > 0; });
  return f1_of(largest_share(counts)) / static_cast<double>(present);
}

}  // namespace trainctl
