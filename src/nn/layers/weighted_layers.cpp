#include "nn/layers/weighted_layers.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "base/error.h"
#include "base/machine.h"
#include "core/counters.h"
#include "kernels/cpu/threads.h"
#include "kernels/frozen_linear.h"
#include "kernels/linear.h"
#include "kernels/random_fill.h"
#include "kernels/recasting_linear.h"
#include "nn/layers/norm_activation_layer.h"
#include "nn/precision/operator_lists.h"

namespace trainctl {
namespace {

/// The tuned kernels trust their shapes, so each layer checks them first.
void require_shape(bool fits, const Layer& layer, const Tensor& input, const Tensor& weight) {
  if (fits) return;
  throw Error(ExitCode::bad_recipe, "model: a ", layer.kind(), " layer with weights of shape ",
              shape_text(weight.sizes()), " cannot take an input of shape ", shape_text(input.sizes()),
              "; choose a model that suits the data");
}

Tensor checked_conv2d(const AffineLayer& layer, const Tensor& x, kernels::ConvGeometry geometry) {
  const Tensor& weight = layer.weight;
  const auto covers_kernel = [&](int axis) {
    return x.size(axis) + (2 * geometry.padding) >= geometry.reach(weight.size(axis));
  };
  const bool fits =
      x.dim() == 4 && x.size(1) == weight.size(1) * geometry.groups && covers_kernel(2) && covers_kernel(3);
  require_shape(fits, layer, x, weight);
  return kernels::conv2d(x, weight, layer.bias, geometry, layer.relu);
}

std::string python_bias(const Tensor& bias) { return bias.defined() ? "" : ", bias=False"; }

std::string python_convolution(const AffineLayer& layer, const Conv2dOptions& options) {
  const auto unless = [](std::int64_t usual, std::string_view name, std::int64_t value) {
    return value == usual ? "" : cat(", ", name, '=', value);
  };
  const Tensor& weight = layer.weight;
  return cat("nn.Conv", weight.dim() - 2, "d(", weight.size(1) * options.groups, ", ", weight.size(0), ", ",
             weight.size(2), unless(1, "stride", options.stride), unless(0, "padding", options.padding),
             unless(1, "dilation", options.dilation), unless(1, "groups", options.groups), python_bias(layer.bias),
             ')');
}

std::vector<std::int64_t> convolution_shape(std::size_t dimensions, std::int64_t inputs, std::int64_t outputs,
                                            const Conv2dOptions& options) {
  std::vector<std::int64_t> shape = {outputs, inputs / options.groups};
  shape.resize(2 + dimensions, options.kernel);
  return shape;
}

/// Vectors and sequences as images one pixel wide, which is what the batch norm kernel takes.
Tensor as_images(const Tensor& tensor) {
  return !tensor.defined() || tensor.dim() == 4 ? tensor : tensor.reshape({tensor.size(0), tensor.size(1), -1, 1});
}

}  // namespace

Tensor new_parameter(at::IntArrayRef shape) {
  double bytes = sizeof(float);
  for (const std::int64_t length : shape) bytes *= static_cast<double>(length);
  require_memory(bytes, cat("a parameter of shape ", shape_text(shape)), "make the model smaller");
  return (DeclaringScope::declares(shape) ? declare_tensor(shape) : kernels::empty_floats(shape)).requires_grad_();
}

AffineLayer::AffineLayer(at::IntArrayRef weight_shape, bool has_bias)
    : weight(new_parameter(weight_shape)), bias(has_bias ? new_parameter({weight_shape[0]}) : Tensor()) {}

void AffineLayer::initialize(RandomKey key) {
  const double bound = 1 / std::sqrt(fan_in());
  kernels::fill_uniform(weight, key.with("weight"), -bound, bound);
  if (bias.defined()) kernels::fill_uniform(bias, key.with("bias"), -bound, bound);
}

Linear Linear::transposed(std::int64_t inputs, std::int64_t outputs) {
  Linear layer(new_parameter({inputs, outputs}), new_parameter({outputs}));
  layer.is_transposed = true;
  return layer;
}

std::string Linear::python() const {
  return cat("nn.Linear(", weight.size(1), ", ", weight.size(0), python_bias(bias), ')');
}

Tensors Linear::forward(const Tensors& inputs, const Context& context) {
  const Tensor& x = inputs[0];
  const at::ScalarType format = weight.scalar_type();
  if (kernels::is_quantized(format)) {
    require_shape(x.dim() > 0 && kernels::quantized_row_bytes(format, x.size(-1)) == weight.size(1), *this, x, weight);
    return {kernels::frozen_linear(x, weight, bias, relu)};
  }
  require_shape(x.dim() > 0 && x.size(-1) == weight.size(is_transposed ? 0 : 1), *this, x, weight);
  if (c10::isReducedFloatingType(format)) return {kernels::frozen_linear(x, matrix(), bias, relu)};
  if (context.frees_weights && Autocast::gpu_matmul_type(weight.device())) {
    return {kernels::recasting_linear(x, matrix(), bias, relu)};
  }
  return {kernels::linear(x, matrix_for_matmul(), bias, relu)};
}

Tensor Linear::matrix_for_matmul() {
  if (weight.requires_grad()) lowered_.reset();
  const std::optional<at::ScalarType> type = Autocast::gpu_matmul_type(weight.device());
  if (!type || weight.requires_grad()) return matrix();
  if (!lowered_.defined() || lowered_version_ != weight._version()) {
    lowered_ = matrix().to(*type);
    lowered_version_ = weight._version();
  }
  return lowered_;
}

std::string Conv2d::python() const {
  return python_convolution(*this, {.stride = geometry.stride, .padding = geometry.padding});
}

Tensors Conv2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {checked_conv2d(*this, inputs[0], geometry)};
}

Convolution::Convolution(std::size_t dimensions, std::int64_t inputs, std::int64_t outputs,
                         const Conv2dOptions& options)
    : AffineLayer(convolution_shape(dimensions, inputs, outputs, options), options.bias), options_(options) {}

std::string Convolution::python() const { return python_convolution(*this, options_); }

Tensors Convolution::forward(const Tensors& inputs, const Context& /*context*/) {
  if (takes_images()) {
    return {checked_conv2d(*this, inputs[0], {options_.stride, options_.padding, options_.dilation, options_.groups})};
  }
  const at::IntArrayRef stride(options_.stride);
  const at::IntArrayRef padding(options_.padding);
  const at::IntArrayRef dilation(options_.dilation);
  const Tensor output = at::conv1d(inputs[0], weight, bias, stride, padding, dilation, options_.groups);
  return {relu ? output.relu() : output};
}

LayerPtr make_convolution(std::size_t dimensions, std::int64_t inputs, std::int64_t outputs,
                          const Conv2dOptions& options) {
  if (dimensions == 2 && options.dilation == 1 && options.groups == 1 && options.padding < options.kernel) {
    return std::make_unique<Conv2d>(inputs, outputs, options);
  }
  return std::make_unique<Convolution>(dimensions, inputs, outputs, options);
}

BatchNorm::BatchNorm(std::int64_t channels, double momentum, double eps)
    : state{.weight = new_parameter({channels}),
            .bias = new_parameter({channels}),
            .running_mean = at::zeros({channels}),
            .running_var = at::zeros({channels}),
            .momentum = momentum,
            .eps = eps},
      batches_tracked(at::zeros({}, at::kLong)) {}

std::string BatchNorm::kind() const {
  const std::string own = adds_residual ? "batch_norm + add" : "batch_norm";
  return activation == kernels::NormActivation::none ? own : cat(own, " + ", NormActivationLayer(activation).kind());
}

std::vector<OwnTensor> BatchNorm::tensors() const {
  return {{"weight", state.weight},
          {"bias", state.bias},
          {"running_mean", state.running_mean},
          {"running_var", state.running_var},
          {"num_batches_tracked", batches_tracked}};
}

void BatchNorm::initialize(RandomKey /*key*/) {
  for (const auto& [name, tensor, in_state_dict] : tensors()) {
    tensor.tensor_data().fill_(name == "weight" || name == "running_var" ? 1 : 0);
  }
}

std::string BatchNorm::python() const {
  return cat("nn.BatchNorm", takes_images ? 2 : 1, "d(", state.weight.size(0), ", eps=", state.eps,
             ", momentum=", state.momentum, ')');
}

Tensors BatchNorm::forward(const Tensors& inputs, const Context& context) {
  const Tensor& x = inputs[0];
  const bool training = context.mode == Mode::train && !is_frozen;
  require_shape(x.dim() >= 2 && x.size(1) == state.weight.size(0), *this, x, state.weight);
  if (training && group_size > 0 && x.size(0) > group_size) return {normalise_in_groups(inputs, context)};
  if (training && !over_ranks && x.numel() == x.size(1)) {
    throw Error(ExitCode::bad_recipe, "model: batch norm cannot train on one value a channel (input ",
                shape_text(x.sizes()), "); use microbatches of at least 2 samples, and drop_last: true");
  }
  if (training && batches_tracked.defined()) increment(batches_tracked, context);
  if (training && over_ranks) {
    Tensor output = normalise_over_ranks(x, context);
    if (adds_residual) output = output.add(inputs[1]);
    return {kernels::activated(output, activation)};
  }
  const Tensor output =
      kernels::batch_norm(as_images(x), as_images(adds_residual ? inputs[1] : Tensor()), state, training, activation);
  return {x.dim() == 4 ? output : output.reshape(x.sizes())};
}

Tensor BatchNorm::normalise_over_ranks(const Tensor& input, const Context& context) const {
  const Tensor x = OperatorScope("batch_norm", input).cast(input);
  const NoAutocast exact;
  return over_ranks(as_images(x), state, context.is_padding).reshape(x.sizes()).to(x.scalar_type());
}

Tensor BatchNorm::normalise_in_groups(const Tensors& inputs, const Context& context) const {
  const std::int64_t samples = inputs[0].size(0);
  const std::int64_t groups = (samples + group_size - 1) / group_size;
  const std::int64_t size = (samples + groups - 1) / groups;
  // A last group of one sample may have no statistics, so then the groups are made even.
  const auto split = [&](const Tensor& tensor) {
    return samples % size == 1 ? tensor.tensor_split(groups) : tensor.split(size);
  };
  BatchNorm one_group = *this;
  one_group.state.momentum /= static_cast<double>(groups);
  const std::vector<Tensor> residuals = adds_residual ? split(inputs[1]) : std::vector<Tensor>();
  std::vector<Tensor> outputs;
  for (const Tensor& part : split(inputs[0])) {
    outputs.push_back(one_group.forward({part, adds_residual ? residuals[outputs.size()] : Tensor()}, context)[0]);
  }
  return at::cat(outputs);
}

}  // namespace trainctl
