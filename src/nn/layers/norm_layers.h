#pragma once

#include "core/layer.h"

namespace trainctl {

/// What layer norm and group norm share: a scale and a shift for each channel.
class ScaledNorm : public Layer {
 public:
  explicit ScaledNorm(std::int64_t channels);
  ScaledNorm(Tensor given_weight, Tensor given_bias) : weight(std::move(given_weight)), bias(std::move(given_bias)) {}

  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}, {"bias", bias}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
  Tensor bias;
};

/// Over the last dimension.
class LayerNorm final : public ScaledNorm {
 public:
  explicit LayerNorm(std::int64_t width, double eps = 1e-5) : ScaledNorm(width), eps_(eps) {}
  LayerNorm(Tensor given_weight, Tensor given_bias, double eps)
      : ScaledNorm(std::move(given_weight), std::move(given_bias)), eps_(eps) {}

  std::string kind() const override { return "layer_norm"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  double eps_;
};

/// RMSNorm: divides the last dimension by its root mean square, and scales it. An input that has several heads of this
/// width side by side is normalised head by head.
class RmsNorm final : public Layer {
 public:
  /// A zero-centred one scales by 1 + weight.
  RmsNorm(std::int64_t width, double eps, bool is_zero_centred = false);

  std::string kind() const override { return "rms_norm"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight_}}; }
  void initialize(RandomKey /*key*/) override { weight_.tensor_data().fill_(is_zero_centred_ ? 0 : 1); }

 private:
  Tensor weight_;
  double eps_;
  bool is_zero_centred_;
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
