#include "nn/classification.h"

#include <ATen/ops/cross_entropy_loss.h>

#include <algorithm>

namespace trainctl {
namespace {

constexpr std::int64_t ignored_target = -100;

Tensor cross_entropy(const Tensors& outputs, const Batch& batch, at::Reduction::Reduction reduction) {
  return at::cross_entropy_loss(outputs[0].flatten(0, -2), batch.targets.flatten(), {}, reduction, ignored_target);
}

}  // namespace

std::int64_t Classification::count_targets(const Batch& batch) const {
  const Tensor targets = batch.targets.cpu().contiguous();
  const std::span labels(targets.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(targets.numel()));
  return targets.numel() - std::ranges::count(labels, ignored_target);
}

Tensor Classification::summed_loss(const Tensors& outputs, const Batch& batch) const {
  return cross_entropy(outputs, batch, at::Reduction::Sum);
}

void Classification::tally(const Tensors& outputs, const Batch& batch, Numbers& sums) const {
  sums["targets"] += static_cast<double>(count_targets(batch));
  sums["correct"] += outputs[0].argmax(-1).eq(batch.targets).sum().item<double>();
  sums["loss"] += cross_entropy(outputs, batch, at::Reduction::None).sum(at::kDouble).item<double>();
}

Metrics Classification::metrics(const Numbers& sums) const {
  const auto mean = [&](const char* name) { return sums.empty() ? std::nan("") : sums.at(name) / sums.at("targets"); };
  return {{"Accuracy", mean("correct")}, {"CrossEntropy", mean("loss")}};
}

}  // namespace trainctl
