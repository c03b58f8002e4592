#include "nn/token_prediction.h"

#include <ATen/ops/cross_entropy_loss.h>

#include <cmath>

#include "core/device.h"
#include "nn/class_metrics.h"
#include "nn/classification.h"
#include "nn/loss_sum.h"

namespace trainctl {
namespace {

Tensor scored_targets(const Batch& batch, const Tensor& scores) {
  return to_device_of(scored_rows(batch.targets.unsqueeze(2), batch.targets).flatten(), scores);
}

}  // namespace

Tensor scored_rows(const Tensor& values, const Tensor& targets) {
  if (values.dim() == 2) return values;
  const Tensor rows = values.flatten(0, 1);
  const Tensor scored = targets.flatten().ne(ignored_target).nonzero().flatten();
  if (scored.numel() == 0) return rows.slice(0, 0, 1);
  return scored.numel() == rows.size(0) ? rows : index_select(rows, 0, scored);
}

Tensor TokenPrediction::summed_loss(const Tensors& outputs, const Batch& batch) const {
  return summed_cross_entropy(scored_rows(outputs[0], batch.targets), scored_targets(batch, outputs[0]), {},
                              batch.smoothing);
}

Tensor TokenPrediction::predictions(const Tensors& outputs) const {
  return (outputs[0].dim() == 2 ? outputs[0].unsqueeze(1) : outputs[0]).softmax(-1);
}

std::vector<std::string> TokenPrediction::metric_names() const {
  if (task_ == TextTask::masked_token) return {"LanguageCrossEntropy", "MaskedAccuracy"};
  return {"HFCrossEntropy", "Perplexity"};
}

void TokenPrediction::tally(const Tensors& outputs, const Batch& batch, Tally& tally) const {
  const Tensor rows = scored_rows(outputs[0], batch.targets);
  const Tensor targets = scored_targets(batch, rows);
  tally.sums["targets"] += count_targets(batch);
  count_classes(batch.targets, rows.size(-1), tally);
  tally.sums["loss"] +=
      at::cross_entropy_loss(rows, targets, {}, at::Reduction::None, ignored_target).sum(at::kDouble).item<double>();
  if (task_ == TextTask::masked_token) tally.sums["correct"] += rows.argmax(-1).eq(targets).sum().item<double>();
}

double TokenPrediction::metric(std::string_view name, const Tally& tally) const {
  if (tally.sums.empty()) return std::nan("");
  const double mean = tally.sums.at(name == "MaskedAccuracy" ? "correct" : "loss") / tally.sums.at("targets");
  return name == "Perplexity" ? std::exp(mean) : mean;
}

double TokenPrediction::baseline(std::string_view name, const Tally& tally) const {
  if (name == "MaskedAccuracy") return largest_share(tally.by_output);
  const double entropy = entropy_of(tally.by_output);
  return name == "Perplexity" ? std::exp(entropy) : entropy;
}

}  // namespace trainctl
