#include "kernels/pool.h"

#include <ATen/Context.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/cat.h>

#include <algorithm>

#include "kernels/autograd.h"
#include "kernels/cpu.h"

namespace trainctl::kernels {
namespace {

constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

struct Shape {
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  std::int64_t side;

  std::int64_t image_size() const { return channels * height * width; }
  std::int64_t pooled_size() const { return channels * side * side; }
};

/// Between one image and its pooled form, in either direction: the two passes visit the same pairs with the same
/// weights.
TRAINCTL_VECTORIZED void spread(Shape shape, bool is_backward, float* image, float* pooled) {
  const auto [channels, height, width, side] = shape;
  std::fill_n(is_backward ? image : pooled, is_backward ? shape.image_size() : shape.pooled_size(), 0.0F);
  for (std::int64_t cell = 0; cell < side * side; ++cell) {
    const std::int64_t top = cell / side * height / side;
    const std::int64_t bottom = ((((cell / side) + 1) * height) + side - 1) / side;
    const std::int64_t left = cell % side * width / side;
    const std::int64_t right = ((((cell % side) + 1) * width) + side - 1) / side;
    const float weight = 1 / static_cast<float>((bottom - top) * (right - left));
    for (std::int64_t y = top; y < bottom; ++y) {
      for (std::int64_t x = left; x < right; ++x) {
        float* pixel = image + (((y * width) + x) * channels);
        float* mean = pooled + (cell * channels);
        const float* __restrict from = is_backward ? mean : pixel;
        float* __restrict to = is_backward ? pixel : mean;
        for (std::int64_t channel = 0; channel < channels; ++channel) to[channel] += weight * from[channel];
      }
    }
  }
}

void spread_batch(Shape shape, bool is_backward, const Tensor& images, const Tensor& pooled) {
  run_parts(parts_for(images.numel()), images.size(0), [&](Part part) {
    for (std::int64_t i = part.begin; i < part.end; ++i) {
      spread(shape, is_backward, floats(images) + (i * shape.image_size()), floats(pooled) + (i * shape.pooled_size()));
    }
  });
}

}  // namespace

Tensor plain_adaptive_avg_pool(const Tensor& input, std::int64_t side) {
  if (input.is_cpu() || !at::globalContext().deterministicAlgorithms()) {
    return at::adaptive_avg_pool2d(input, {side, side});
  }
  // A GPU has no deterministic backward pass for that operator.
  Tensor pooled = input;
  for (const std::int64_t axis : {-2, -1}) {
    const std::int64_t length = pooled.size(axis);
    std::vector<Tensor> means(static_cast<std::size_t>(side));
    for (std::int64_t cell = 0; Tensor& mean : means) {
      mean = pooled.slice(axis, cell * length / side, (((cell + 1) * length) + side - 1) / side).mean(axis, true);
      ++cell;
    }
    pooled = at::cat(means, axis);
  }
  return pooled;
}

Tensor adaptive_avg_pool(const Tensor& input, std::int64_t side) {
  if (!is_tunable(input) || input.dim() != 4) return plain_adaptive_avg_pool(input, side);
  const Span span(Work::kernel, "trainctl::adaptive_avg_pool");
  const Shape shape{input.size(1), input.size(2), input.size(3), side};
  const Tensor output = empty_floats({input.size(0), shape.channels, side, side}, channels_last);
  spread_batch(shape, false, input.tensor_data().contiguous(channels_last), output);
  return with_gradient("trainctl::adaptive_avg_pool_backward", output, {input}, [shape](const Tensor& grad) -> Tensors {
    const Tensor input_grad = empty_floats({grad.size(0), shape.channels, shape.height, shape.width}, channels_last);
    spread_batch(shape, true, input_grad, grad.contiguous(channels_last));
    return {input_grad};
  });
}

}  // namespace trainctl::kernels
