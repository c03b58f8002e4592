#include "kernels/cpu/pool/max_pool.h"

#include <ATen/ops/max_pool2d.h>

#include <cmath>
#include <cstring>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/max_pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// Calls `work(at, extent, for_window)` for each vector of a pooled image. That one's argument is called with the place
/// of each vector in the window, and its number there.
HWY_INLINE void for_pooled(PoolWindow window, int64_t height, int64_t width, int64_t channels, const auto& work) {
  const int64_t columns = window.count(width);
  for (int64_t row = 0, rows = window.count(height); row < rows; ++row) {
    const Range down = window.pixels(row, height);
    for (int64_t column = 0; column < columns; ++column) {
      const Range across = window.pixels(column, width);
      for_vectors(channels, [&](int64_t channel, auto extent) HWY_ATTR {
        work((((row * columns) + column) * channels) + channel, extent, [&](const auto& visit) HWY_ATTR {
          Vector number = hn::Zero(singles);
          for (int64_t y = down.begin; y < down.end; ++y) {
            for (int64_t x = across.begin; x < across.end; ++x, number = hn::Add(number, all(1))) {
              visit((((y * width) + x) * channels) + channel, number);
            }
          }
        });
      });
    }
  }
}

HWY_FLATTEN void pool_image(PoolWindow window, int64_t height, int64_t width, int64_t channels, Elements image,
                            Elements pooled, Elements winners) {
  for_pooled(window, height, width, channels, [&](int64_t at, auto extent, const auto& for_window) HWY_ATTR {
    Vector highest = all(-HUGE_VALF);
    Vector winner = hn::Zero(singles);
    for_window([&](int64_t place, Vector number) HWY_ATTR {
      const Vector value = load(image, place, extent);
      const auto wins = hn::Or(hn::Gt(value, highest), hn::IsNaN(value));
      highest = hn::IfThenElse(wins, value, highest);
      winner = hn::IfThenElse(wins, number, winner);
    });
    store(highest, pooled, at, extent);
    store(winner, winners, at, extent);
  });
}

/// Adds to `image`.
HWY_FLATTEN void unpool_image(PoolWindow window, int64_t height, int64_t width, int64_t channels, Elements grad,
                              Elements winners, Elements image) {
  for_pooled(window, height, width, channels, [&](int64_t at, auto extent, const auto& for_window) HWY_ATTR {
    const Vector gradient = load(grad, at, extent);
    const Vector winner = load(winners, at, extent);
    for_window([&](int64_t place, Vector number) HWY_ATTR {
      store(hn::Add(load(image, place, extent), hn::IfThenElseZero(hn::Eq(winner, number), gradient)), image, place,
            extent);
    });
  });
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {

HWY_EXPORT(pool_image);
HWY_EXPORT(unpool_image);

Tensor plain_max_pool(const Tensor& input, PoolWindow window) {
  return at::max_pool2d(input, {window.side, window.side}, {window.stride, window.stride},
                        {window.padding, window.padding});
}

Tensor max_pool(const Tensor& input, PoolWindow window) {
  constexpr auto channels_last = at::MemoryFormat::ChannelsLast;
  constexpr std::int64_t longest_side = 16;  // The winners are kept as bfloat16, which counts up to 256.
  if (!is_tunable(input) || input.dim() != 4 || input.numel() == 0 || window.side > longest_side ||
      2 * window.padding > window.side || std::min(input.size(2), input.size(3)) + (2 * window.padding) < window.side) {
    return plain_max_pool(input, window);
  }
  const Span span(Work::kernel, "trainctl::max_pool");
  const Tensor x = input.tensor_data().contiguous(channels_last);
  const std::int64_t images = x.size(0), channels = x.size(1), height = x.size(2), width = x.size(3);
  const Tensor output =
      empty_of(x.scalar_type(), {images, channels, window.count(height), window.count(width)}, channels_last);
  const Tensor winners = empty_of(at::kBFloat16, {output.numel()});
  const std::int64_t image_size = x.numel() / images;
  const std::int64_t pooled_size = output.numel() / images;
  run_pieces(parts_for(x.numel()), images, 1, [&](Part part) {
    for (std::int64_t i = part.begin; i < part.end; ++i) {
      HWY_DYNAMIC_DISPATCH(pool_image)(window, height, width, channels, elements(x) + (i * image_size),
                                       elements(output) + (i * pooled_size), elements(winners) + (i * pooled_size));
    }
  });
  return with_gradient("trainctl::max_pool_backward", output, {input}, [=](const Tensor& incoming) -> Tensors {
    const Tensor grad = incoming.contiguous(channels_last);
    const Tensor input_grad = empty_of(grad.scalar_type(), {images, channels, height, width}, channels_last);
    run_pieces(parts_for(input_grad.numel()), images, 1, [&](Part part) {
      for (std::int64_t i = part.begin; i < part.end; ++i) {
        const Elements image = elements(input_grad) + (i * image_size);
        std::memset(image.start, 0, static_cast<std::size_t>(image_size * grad.element_size()));
        HWY_DYNAMIC_DISPATCH(unpool_image)(window, height, width, channels, elements(grad) + (i * pooled_size),
                                           elements(winners) + (i * pooled_size), image);
      }
    });
    return {input_grad};
  });
}

}  // namespace trainctl::kernels
#endif
