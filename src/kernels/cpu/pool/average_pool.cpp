#include "kernels/cpu/pool/average_pool.h"

#include <ATen/Context.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <span>
#include <utility>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool/average_pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// Writes an image whose pixels are the sums, or the means, of those windows of another. `line` holds a row of that
/// one.
HWY_FLATTEN void sum_windows(Elements image, int64_t width, int64_t channels, std::span<const Range> rows,
                             std::span<const Range> columns, bool is_mean, float* line, Elements out) {
  const int64_t row_size = width * channels;
  const int64_t out_size = std::ssize(columns) * channels;
  for (Range before{}; const Range down : rows) {
    if (std::exchange(before, down) == down) {
      const Elements same = out + -out_size;
      for_vectors(out_size, [&](int64_t at, auto extent) HWY_ATTR { store(load(same, at, extent), out, at, extent); });
      out = out + out_size;
      continue;
    }
    std::fill_n(line, row_size, 0.0F);
    for (int64_t y = down.begin; y < down.end; ++y) {
      for_vectors(row_size, [&](int64_t at, auto extent)
                                HWY_ATTR { add_to(load(image, (y * row_size) + at, extent), line, at, extent); });
    }
    for (const Range across : columns) {
      const float share = is_mean ? 1 / static_cast<float>(down.size() * across.size()) : 1;
      for_vectors(channels, [&](int64_t channel, auto extent) HWY_ATTR {
        Vector sum = hn::Zero(singles);
        for (int64_t x = across.begin; x < across.end; ++x) {
          sum = hn::Add(sum, load(line, (x * channels) + channel, extent));
        }
        store(times(share, sum), out, channel, extent);
      });
      out = out + channels;
    }
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(sum_windows);

/// For each of `count` equal windows, the pixels that it touches among `length`. With the two swapped, that gives the
/// windows that each pixel is in.
std::vector<Range> windows(std::int64_t count, std::int64_t length) {
  std::vector<Range> ranges(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; Range& range : ranges) {
    range = {i * length / count, ceil_div((i + 1) * length, count)};
    ++i;
  }
  return ranges;
}

Tensor resampled(const Tensor& images, at::ScalarType type, std::int64_t height, std::int64_t width, bool is_mean) {
  Tensor result = empty_of(type, {images.size(0), images.size(1), height, width}, channels_last);
  const std::vector<Range> rows = windows(height, images.size(2));
  const std::vector<Range> columns = windows(width, images.size(3));
  const std::int64_t count = images.size(0);
  run_parts(parts_for(images.numel() + result.numel()), count, [&](Part part) {
    AlignedFloats line(static_cast<std::size_t>(images.size(3) * images.size(1)));
    for (std::int64_t i = part.begin; i < part.end; ++i) {
      HWY_DYNAMIC_DISPATCH(sum_windows)(elements(images) + (i * (images.numel() / count)), images.size(3),
                                        images.size(1), rows, columns, is_mean, line.data(),
                                        elements(result) + (i * (result.numel() / count)));
    }
  });
  return result;
}

/// One over the number of pixels in each cell.
Tensor cell_shares(std::int64_t side, std::int64_t height, std::int64_t width) {
  Tensor shares = empty_floats({side, side});
  for (float* next = floats(shares); const Range down : windows(side, height)) {
    for (const Range across : windows(side, width)) *next++ = 1 / static_cast<float>(down.size() * across.size());
  }
  return shares;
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
  if (!is_tunable(input) || input.dim() != 4 || input.numel() == 0) return plain_adaptive_avg_pool(input, side);
  const Span span(Work::kernel, "trainctl::adaptive_avg_pool");
  const Tensor output = resampled(input.tensor_data().contiguous(channels_last), input.scalar_type(), side, side, true);
  return with_gradient("trainctl::adaptive_avg_pool_backward", output, {input},
                       [side, height = input.size(2), width = input.size(3)](const Tensor& grad) -> Tensors {
                         // The reader may well be an addition, which needs no copy for each pixel.
                         if (side == 1) return {grad.div(height * width).expand({-1, -1, height, width})};
                         const Tensor shared = grad.mul(cell_shares(side, height, width)).contiguous(channels_last);
                         return {resampled(shared, grad.scalar_type(), height, width, false)};
                       });
}

}  // namespace trainctl::kernels
#endif
