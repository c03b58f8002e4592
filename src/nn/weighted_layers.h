#pragma once

#include "core/layer.h"
#include "kernels/batch_norm.h"
#include "kernels/conv.h"

namespace trainctl {

/// A float32 tensor that requires a gradient, not yet initialised.
Tensor new_parameter(at::IntArrayRef shape);

/// A layer that can end in a ReLU of its own. Only fusion switches that on.
class RectifiableLayer : public Layer {
 public:
  bool relu = false;

 protected:
  std::string with_fused(const std::string& kind) const { return relu ? kind + " + relu" : kind; }
};

/// What linear and convolution layers share: a weight whose first dimension is the outputs, and perhaps a bias.
class AffineLayer : public RectifiableLayer {
 public:
  AffineLayer(at::IntArrayRef weight_shape, bool has_bias);

  double fan_in() const { return static_cast<double>(weight.numel()) / static_cast<double>(weight.size(0)); }
  double fan_out() const { return static_cast<double>(weight.numel()) / static_cast<double>(weight.size(1)); }

  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}, {"bias", bias}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
  Tensor bias;
};

class Linear final : public AffineLayer {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, bool has_bias = true) : AffineLayer({outputs, inputs}, has_bias) {}

  std::string kind() const override { return with_fused("linear"); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
};

struct Conv2dOptions {
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  bool bias = true;
};

class Conv2d final : public AffineLayer {
 public:
  Conv2d(std::int64_t inputs, std::int64_t outputs, const Conv2dOptions& options = {})
      : AffineLayer({outputs, inputs, options.kernel, options.kernel}, options.bias),
        geometry{options.stride, options.padding} {}

  std::string kind() const override { return with_fused("conv2d"); }
  Tensors forward(const Tensors& inputs, const Context& context) override;

  kernels::ConvGeometry geometry;
};

/// A second input, if there is one, is added after normalising.
class BatchNorm2d final : public RectifiableLayer {
 public:
  explicit BatchNorm2d(std::int64_t channels, double momentum = 0.1);

  std::string kind() const override { return with_fused(adds_residual ? "batch_norm + add" : "batch_norm"); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  void initialize(RandomKey key) override;

  kernels::BatchNormState state;
  Tensor batches_tracked;
  bool adds_residual = false;
};

}  // namespace trainctl
