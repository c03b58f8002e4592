#include "kernels/cpu/pointwise/channel_scale.h"

#include <algorithm>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise/channel_scale.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// Writes `values` times `scales` unless `out` is null. Adds `values` times `others` to `sums` unless `others` is null.
HWY_FLATTEN void scale_pixels(Range pixels, int64_t channels, Elements values, const float* scales, Elements out,
                              Elements others, float* sums) {
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    for_vectors(channels, [&](int64_t channel, auto extent) HWY_ATTR {
      const int64_t at = (pixel * channels) + channel;
      const Vector value = load(values, at, extent);
      if (others) add_to(hn::Mul(value, load(others, at, extent)), sums, channel, extent);
      if (out) store(hn::Mul(value, load(scales, channel, extent)), out, at, extent);
    });
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(scale_pixels);

/// `scale_pixels` for whole tensors. Returns the sums, in the shape of `scales`, if there are `others`.
Tensor run_scaling(const Tensor& values, const Tensor& scales, const Tensor& out, const Tensor& others) {
  const std::int64_t channels = values.size(1);
  const std::int64_t pixels = values.numel() / channels;
  const std::int64_t sample_pixels = pixels / scales.size(0);
  const auto work = [&](Part part, float* sums) {
    for (std::int64_t sample = part.begin / sample_pixels; sample * sample_pixels < part.end; ++sample) {
      const Range own{std::max(part.begin, sample * sample_pixels), std::min(part.end, (sample + 1) * sample_pixels)};
      HWY_DYNAMIC_DISPATCH(scale_pixels)(own, channels, elements(values), floats(scales) + (sample * channels),
                                         elements(out), elements(others),
                                         others.defined() ? sums + (sample * channels) : nullptr);
    }
  };
  const int parts = parts_for(values.numel());
  if (others.defined()) return sum_over_parts(parts, pixels, scales.numel(), work).view(scales.sizes());
  run_parts(parts, pixels, [&](Part part) { work(part, nullptr); });
  return {};
}

Tensor destination(const Tensor& images, const Tensor& grad) {
  return images.defined() ? spare_like(images) : another_like(grad);
}

bool suits_scaling(const Tensor& images, const Tensor& scales) {
  return is_tunable(images) && images.dim() == 4 && images.numel() > 0 && images.is_contiguous(channels_last) &&
         scales.options().type_equal(images.options()) && scales.dim() == 4 &&
         scales.sizes().slice(1).equals({images.size(1), 1, 1}) &&
         (scales.size(0) == 1 || scales.size(0) == images.size(0));
}

}  // namespace

Tensor scale_channels(const Tensor& images, const Tensor& scales) {
  if (!suits_scaling(images, scales)) return plain_scale_channels(images, scales);
  const Span span(Work::kernel, "trainctl::scale_channels");
  const Tensor factors = converted(scales.tensor_data().contiguous(), at::kFloat);
  const Tensor output = empty_of(images.scalar_type(), images.sizes(), channels_last);
  run_scaling(images, factors, output, {});
  return with_gradient("trainctl::scale_channels_backward", output, {images, scales},
                       [factors, x = needs_gradient(scales) ? images.tensor_data() : Tensor(),
                        to_images = needs_gradient(images)](const Tensor& incoming) -> Tensors {
                         const Tensor grad = incoming.contiguous(channels_last);
                         const Tensor images_grad = to_images ? destination(x, grad) : Tensor();
                         return {images_grad,
                                 converted(run_scaling(grad, factors, images_grad, x), grad.scalar_type())};
                       });
}

}  // namespace trainctl::kernels
#endif
