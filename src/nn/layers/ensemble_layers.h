#pragma once

#include "core/layer.h"

namespace trainctl {

// The layers between these two are shared by all members of an ensemble, as in TabM-mini (Gorishniy and others, 2024).
// They see a row for each member and sample, member after member.

/// Gives each member a copy of the batch, with factors of its own for the features.
class EnsembleInput final : public Layer {
 public:
  EnsembleInput(std::int64_t members, std::int64_t width);

  std::string kind() const override { return "ensemble_input"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight_}}; }
  void initialize(RandomKey key) override;

 private:
  Tensor weight_;
};

/// A linear layer for each member. In evaluation it gives their mean, and so one row for each sample.
class EnsembleOutput final : public Layer {
 public:
  EnsembleOutput(std::int64_t members, std::int64_t inputs, std::int64_t outputs);

  std::string kind() const override { return "ensemble_output"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight_}, {"bias", bias_}}; }
  void initialize(RandomKey key) override;

 private:
  std::int64_t members_;
  Tensor weight_;  ///< [members * outputs, inputs]
  Tensor bias_;
};

}  // namespace trainctl
