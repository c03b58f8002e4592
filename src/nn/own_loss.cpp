#include "nn/own_loss.h"

#include <cmath>

#include "base/error.h"

namespace trainctl {

double OwnLoss::count_targets(const Batch& batch) const {
  return measure_ ? measure_->count_targets(batch) : static_cast<double>(batch.size());
}

Tensor OwnLoss::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const double count = count_targets(batch);
  // The mean over no targets is NaN.
  const Tensor own = count > 0 ? outputs.back().mul(count) : outputs.back().nan_to_num().mul(0);
  return is_added_ ? own.add(measure_->summed_loss(outputs, batch)) : own;
}

Tensor OwnLoss::predictions(const Tensors& outputs) const {
  if (measure_) return measure_->predictions(outputs);
  if (outputs.size() == 1) {
    throw Error(ExitCode::bad_recipe,
                "model: it returns only a loss, so it predicts nothing; make forward return its outputs too");
  }
  return outputs[0].reshape({outputs[0].size(0), -1}).to(at::kDouble);
}

std::vector<std::string> OwnLoss::metric_names() const {
  std::vector<std::string> names = measure_ ? measure_->metric_names() : std::vector<std::string>();
  names.emplace_back("Loss");
  return names;
}

void OwnLoss::tally(const Tensors& outputs, const Batch& batch, Tally& tally) const {
  if (measure_) measure_->tally(outputs, batch, tally);
  tally.sums["own_targets"] += count_targets(batch);
  tally.sums["own_loss"] += summed_loss(outputs, batch).item<double>();
}

double OwnLoss::metric(std::string_view name, const Tally& tally) const {
  if (name != "Loss") return measure_->metric(name, tally);
  return tally.sums.empty() ? std::nan("") : tally.sums.at("own_loss") / tally.sums.at("own_targets");
}

double OwnLoss::baseline(std::string_view name, const Tally& tally) const {
  return name == "Loss" ? std::nan("") : measure_->baseline(name, tally);
}

std::vector<std::string> OwnLoss::training_metric_names() const {
  return measure_ ? measure_->training_metric_names() : metric_names();
}

}  // namespace trainctl
