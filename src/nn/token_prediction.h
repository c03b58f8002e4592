#pragma once

#include "core/data_info.h"
#include "core/model.h"

namespace trainctl {

/// Of [samples, positions, width], a row for each position that has a target; there is always at least one. Rows that
/// have been picked already stay as they are.
Tensor scored_rows(const Tensor& values, const Tensor& targets);

/// Picks those rows before a language model's head, which is then spared all the prompts and padding. Without targets
/// it passes everything on.
struct ScoredRows final : Layer {
  std::string kind() const override { return "scored_rows"; }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    return context.targets != nullptr && context.targets->defined() ? Tensors{scored_rows(inputs[0], *context.targets)}
                                                                    : inputs;
  }
};

/// Cross-entropy over a vocabulary, at each position that has a target.
class TokenPrediction final : public Objective {
 public:
  explicit TokenPrediction(TextTask task) : task_(task) {}

  double count_targets(const Batch& batch) const override {
    return batch.targets.ne(ignored_target).sum().item<double>();
  }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  Tensor predictions(const Tensors& outputs) const override;

  std::vector<std::string> metric_names() const override;
  void tally(const Tensors& outputs, const Batch& batch, Tally& tally) const override;
  double metric(std::string_view name, const Tally& tally) const override;
  double baseline(std::string_view name, const Tally& tally) const override;
  std::vector<std::string> training_metric_names() const override { return metric_names(); }

 private:
  TextTask task_;
};

}  // namespace trainctl
