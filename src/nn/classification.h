#pragma once

#include "core/model.h"

namespace trainctl {

/// Cross-entropy over the last dimension of the first output. A target of -100 is left out of everything.
class Classification final : public Objective {
 public:
  std::int64_t count_targets(const Batch& batch) const override;
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override;
  void tally(const Tensors& outputs, const Batch& batch, Numbers& sums) const override;
  Metrics metrics(const Numbers& sums) const override;
  std::vector<std::string> training_metric_names() const override { return {"Accuracy"}; }
};

}  // namespace trainctl
