#include "nn/layers/upsampling.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/upsample_bilinear2d.h>
#include <ATen/ops/upsample_nearest2d.h>

#include "kernels/autograd.h"
#include "kernels/cpu/memory.h"
#include "kernels/random_fill.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

namespace {

std::string python_mode(UpsamplingMode mode) { return in_quotes(Codec<UpsamplingMode>::write(mode).text); }

}  // namespace

Tensor upsampled(const Tensor& images, std::int64_t height, std::int64_t width, UpsamplingMode mode) {
  if (images.size(2) == height && images.size(3) == width) return images;
  // One pixel is the same everywhere, and this has a backward pass that repeats exactly on a GPU.
  if (images.size(2) * images.size(3) == 1) {
    return images.expand({-1, -1, height, width}).contiguous(kernels::channels_last);
  }
  if (mode == UpsamplingMode::bilinear) return at::upsample_bilinear2d(images, {height, width}, false);
  const std::int64_t scale = height / images.size(2);
  if (height != scale * images.size(2) || width != scale * images.size(3)) {
    return at::upsample_nearest2d(images, {height, width});
  }
  // LibTorch's own backward pass is several times slower than this sum over each window.
  return kernels::with_gradient(
      "trainctl::upsample_backward", at::upsample_nearest2d(images.tensor_data(), {height, width}), {images},
      [scale](const Tensor& grad) -> Tensors { return {at::avg_pool2d(grad, scale, scale, 0, false, true, 1)}; });
}

LayerPtr upsample_layer(std::int64_t scale, UpsamplingMode mode) {
  return std::make_unique<Function>(
      "upsample", cat("nn.Upsample(scale_factor=", scale, ", mode=", python_mode(mode), ')'),
      [=](const Tensors& x) { return upsampled(x[0], scale * x[0].size(2), scale * x[0].size(3), mode); });
}

LayerPtr resize_to_layer(UpsamplingMode mode) {
  return std::make_unique<Function>("upsample", cat("ResizeTo(", python_mode(mode), ')'), [mode](const Tensors& x) {
    return upsampled(x[0], x[1].size(2), x[1].size(3), mode);
  });
}

LayerPtr crop_to_layer() {
  return std::make_unique<Function>("crop", "CropTo()", [](const Tensors& x) {
    const bool fits = x[0].sizes().slice(2) == x[1].sizes().slice(2);
    return fits ? x[0] : x[0].slice(2, 0, x[1].size(2)).slice(3, 0, x[1].size(3));
  });
}

LayerPtr concat_layer(std::int64_t dimension) {
  return std::make_unique<Function>("concat", cat("Concat(", dimension, ')'), [dimension](Tensors parts) {
    // Parts in different layouts would give one that convolutions must reorder.
    const auto is_channels_last = [](const Tensor& part) {
      return part.suggest_memory_format() == kernels::channels_last;
    };
    if (std::ranges::any_of(parts, is_channels_last)) {
      for (Tensor& part : parts) part = part.contiguous(kernels::channels_last);
    }
    return at::cat(at::TensorList(parts), dimension);
  });
}

ConvTranspose2d::ConvTranspose2d(std::int64_t inputs, std::int64_t outputs, const TransposedConvOptions& options)
    : options_(options),
      weight_(new_parameter({inputs, outputs, options.kernel, options.kernel})),
      bias_(options.bias ? new_parameter({outputs}) : Tensor()) {}

std::string ConvTranspose2d::python() const {
  return cat("nn.ConvTranspose2d(", weight_.size(0), ", ", weight_.size(1), ", ", options_.kernel, ", ",
             options_.stride, ", ", options_.padding, ", ", options_.output_padding,
             options_.bias ? ")" : ", bias=False)");
}

Tensors ConvTranspose2d::forward(const Tensors& inputs, const Context& /*context*/) {
  return {at::conv_transpose2d(inputs[0].contiguous(kernels::channels_last), weight_, bias_,
                               at::IntArrayRef(options_.stride), at::IntArrayRef(options_.padding),
                               at::IntArrayRef(options_.output_padding))};
}

void ConvTranspose2d::initialize(RandomKey key) {
  const double bound = 1 / std::sqrt(static_cast<double>(weight_.size(1) * options_.kernel * options_.kernel));
  kernels::fill_uniform(weight_, key.with("weight"), -bound, bound);
  if (bias_.defined()) kernels::fill_uniform(bias_, key.with("bias"), -bound, bound);
}

}  // namespace trainctl
