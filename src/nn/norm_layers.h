#pragma once

#include "core/layer.h"

namespace trainctl {

/// What layer norm and group norm share: a scale and a shift for each channel.
class ScaledNorm : public Layer {
 public:
  explicit ScaledNorm(std::int64_t channels);

  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}, {"bias", bias}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
  Tensor bias;
};

/// Over the last dimension.
class LayerNorm final : public ScaledNorm {
 public:
  using ScaledNorm::ScaledNorm;

  std::string kind() const override { return "layer_norm"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
};

class GroupNorm final : public ScaledNorm {
 public:
  GroupNorm(std::int64_t groups, std::int64_t channels) : ScaledNorm(channels), groups_(groups) {}

  std::string kind() const override { return "group_norm"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  std::int64_t groups_;
};

}  // namespace trainctl
