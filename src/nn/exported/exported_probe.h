#pragma once

#include "core/dataset.h"
#include "nn/exported/exported_network.h"

namespace trainctl {

/// Runs a copy of an exported model on the first training samples, for what its operators alone do not show.
class ExportedProbe {
 public:
  /// The outputs of `model` are chosen. The other arguments are those of ExportedNetwork.
  ExportedProbe(const ExportedModel& model, const Dataset& data, std::vector<ExportedNetwork::Input> inputs,
                std::optional<std::vector<std::int64_t>> output_shape, std::optional<std::int64_t> padding_id);

  /// Whether the first output is never negative, and sums to 1 along one of its dimensions.
  bool gives_probabilities(Mode mode);

  /// Throws BadKey unless what it gives for a position stays the same when the later ids change.
  void require_causal();

 private:
  Tensors run(const Batch& batch, Mode mode);
  Tensor result_before(std::int64_t cut, const Tensor& ids);

  const Dataset& data_;
  ExportedNetwork network_;
  std::optional<std::int64_t> position_axis_;  ///< Of the first output.
  bool returns_loss_of_tokens_ = false;        ///< One that leaves out ignored targets.
};

}  // namespace trainctl
