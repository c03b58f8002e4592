#pragma once

#include <functional>

#include "base/text.h"
#include "core/layer.h"
#include "kernels/conv.h"
#include "kernels/cpu/norm/batch_norm.h"

namespace trainctl {

/// A float32 tensor that requires a gradient, not yet initialised. In a `DeclaringScope`, a matrix has no memory.
Tensor new_parameter(at::IntArrayRef shape);

/// A layer that can end in a ReLU of its own. Only fusion switches that on.
class ReluFusableLayer : public Layer {
 public:
  bool relu = false;

 protected:
  std::string with_fused(const std::string& kind) const { return relu ? kind + " + relu" : kind; }
};

struct Conv2dOptions {
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  bool bias = true;
  // For Convolution only.
  std::int64_t dilation = 1;
  std::int64_t groups = 1;
};

/// What linear and convolution layers share: a weight, and perhaps a bias.
class AffineLayer : public ReluFusableLayer {
 public:
  AffineLayer(at::IntArrayRef weight_shape, bool has_bias);
  AffineLayer(Tensor given_weight, Tensor given_bias) : weight(std::move(given_weight)), bias(std::move(given_bias)) {}

  bool takes_images() const { return weight.dim() == 4; }
  // For convolutions.
  virtual Conv2dOptions convolution() const { return {}; }
  virtual void set_stride(std::int64_t /*stride*/) {}

  /// A view of the weight with the outputs first.
  Tensor matrix() const { return is_transposed ? weight.t() : weight; }
  double fan_in() const { return static_cast<double>(weight.numel()) / static_cast<double>(matrix().size(0)); }
  double fan_out() const { return static_cast<double>(weight.numel()) / static_cast<double>(matrix().size(1)); }

  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}, {"bias", bias}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
  Tensor bias;
  bool is_transposed = false;
};

class Linear final : public AffineLayer {
 public:
  Linear(std::int64_t inputs, std::int64_t outputs, bool has_bias = true)
      : AffineLayer(at::IntArrayRef{outputs, inputs}, has_bias) {}
  Linear(Tensor given_weight, Tensor given_bias) : AffineLayer(std::move(given_weight), std::move(given_bias)) {}

  /// One that keeps its weight as [inputs, outputs], like the Conv1D of Hugging Face's GPT-2.
  static Linear transposed(std::int64_t inputs, std::int64_t outputs);

  std::string kind() const override { return with_fused("linear"); }
  std::string python() const override;
  bool multiplies_input() const override { return true; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  /// On a GPU, a frozen weight is cast to autocast's type once, and again only when it changes.
  Tensor matrix_for_matmul();

  Tensor lowered_;
  std::int64_t lowered_version_ = 0;
};

class Conv2d final : public AffineLayer {
 public:
  Conv2d(std::int64_t inputs, std::int64_t outputs, const Conv2dOptions& options = {})
      : AffineLayer({outputs, inputs, options.kernel, options.kernel}, options.bias),
        geometry{options.stride, options.padding} {}
  Conv2d(Tensor given_weight, Tensor given_bias, kernels::ConvGeometry given_geometry)
      : AffineLayer(std::move(given_weight), std::move(given_bias)), geometry(given_geometry) {}

  std::string kind() const override { return with_fused("conv2d"); }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

  Conv2dOptions convolution() const override {
    return {.kernel = weight.size(2), .stride = geometry.stride, .padding = geometry.padding, .bias = bias.defined()};
  }
  void set_stride(std::int64_t stride) override { geometry.stride = stride; }

  kernels::ConvGeometry geometry;
};

/// The other convolutions: over one dimension, dilated, or in groups.
class Convolution final : public AffineLayer {
 public:
  Convolution(std::size_t dimensions, std::int64_t inputs, std::int64_t outputs, const Conv2dOptions& options);
  Convolution(Tensor given_weight, Tensor given_bias, const Conv2dOptions& options)
      : AffineLayer(std::move(given_weight), std::move(given_bias)), options_(options) {}

  std::string kind() const override { return with_fused(cat("conv", weight.dim() - 2, 'd')); }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;

  Conv2dOptions convolution() const override { return options_; }
  void set_stride(std::int64_t stride) override { options_.stride = stride; }

 private:
  Conv2dOptions options_;
};

/// A Conv2d where that can do it, and otherwise a Convolution.
LayerPtr make_convolution(std::size_t dimensions, std::int64_t inputs, std::int64_t outputs,
                          const Conv2dOptions& options);

/// Normalises dimension 1 of vectors, sequences or images. A second input, if there is one, is added after
/// normalising.
class BatchNorm final : public Layer {
 public:
  explicit BatchNorm(std::int64_t channels, double momentum = 0.1, double eps = 1e-5);
  explicit BatchNorm(kernels::BatchNormState given) : state(std::move(given)) {}

  std::string kind() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  std::string python() const override;
  void initialize(RandomKey key) override;

  kernels::BatchNormState state;
  Tensor batches_tracked;
  bool adds_residual = false;
  /// What it ends in. Only fusion sets that.
  kernels::NormActivation activation = kernels::NormActivation::none;
  bool takes_images = true;
  /// Then it normalises by its running statistics in training too, and leaves them as they are.
  bool is_frozen = false;
  /// In training, groups of at most this many samples are normalised apart. 0 is for all together.
  std::int64_t group_size = 0;
  /// If it is set, it normalises in training, by the statistics of all ranks.
  std::function<Tensor(const Tensor& images, const kernels::BatchNormState& state, bool is_padding)> over_ranks;

 private:
  Tensor normalise_over_ranks(const Tensor& input, const Context& context) const;
  Tensor normalise_in_groups(const Tensors& inputs, const Context& context) const;
};

}  // namespace trainctl
