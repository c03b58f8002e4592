#pragma once

#include "nn/layers/norm_layers.h"

namespace trainctl {

/// Layer norm over the channels of [samples, channels, height, width].
class LayerNorm2d final : public ScaledNorm {
 public:
  LayerNorm2d(std::int64_t channels, double eps) : ScaledNorm(channels), eps_(eps) {}

  std::string kind() const override { return "layer_norm_2d"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  double eps_;
};

/// ConvNeXt V2's global response normalisation (Woo and others, 2023). It scales each channel of
/// [samples, channels, height, width] by its norm over the image, relative to the other channels'.
class GlobalResponseNorm final : public ScaledNorm {
 public:
  /// With `has_channels_last`, it takes [samples, height, width, channels].
  GlobalResponseNorm(std::int64_t channels, bool has_channels_last)
      : ScaledNorm(channels), has_channels_last_(has_channels_last) {}

  std::string kind() const override { return "global_response_norm"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  void initialize(RandomKey key) override;

 private:
  bool has_channels_last_;
};

/// Multiplies each channel by a parameter, which has the layer's own name. It takes
/// [samples, channels, height, width] or [samples, positions, channels].
class LayerScale final : public Layer {
 public:
  LayerScale(std::int64_t channels, double initial);

  std::string kind() const override { return "layer_scale"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"", scale_}}; }
  void initialize(RandomKey /*key*/) override { scale_.tensor_data().fill_(initial_); }

 private:
  Tensor scale_;
  double initial_;
};

/// From [samples, channels, height, width] to [samples, height, width, channels], and back.
LayerPtr channels_to_last();
LayerPtr channels_to_first();

/// TensorFlow's SAME padding for the window that follows, which then gives ceil(side / stride) pixels. An odd pixel
/// goes to the bottom and the right.
LayerPtr same_padding(std::int64_t kernel, std::int64_t stride);

/// Multiplies images by its second input, which is [samples, channels, 1, 1].
LayerPtr channel_gate_layer();

LayerPtr relu6_layer();
LayerPtr hardswish_layer();
LayerPtr hardsigmoid_layer();

}  // namespace trainctl
