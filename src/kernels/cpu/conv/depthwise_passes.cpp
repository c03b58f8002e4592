#include "kernels/cpu/conv/depthwise_passes.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "kernels/cpu/conv/prefetcher.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::depthwise::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

// A tile is some pixels of a row, for one block of channels. The longest takes 14 of AVX2's 16 registers.
constexpr int64_t block = 2 * lanes;
constexpr int long_tile = 7;
constexpr int short_tile = 4;

/// The source rows in use. Each lies as [block of channels][place][channel in the block], with zeros in the places
/// that no pixel has.
class SourceRows {
 public:
  /// It holds `count` rows of `length` places. `places` has that of each pixel in a row.
  SourceRows(const Shape& shape, Elements images, int64_t height, std::vector<int64_t> places, int64_t length,
             int64_t count)
      : images_(images),
        channels_(shape.channels),
        all_rows_(shape.images * height),
        places_(std::move(places)),
        block_stride_((length | 1) * block),
        held_(static_cast<std::size_t>(std::min(count, height)), -1),
        values_(held_.size() * static_cast<std::size_t>(row_stride())) {}

  int64_t block_stride() const { return block_stride_; }

  /// Copies the row unless it is there already.
  const float* fetch(int64_t row) {
    const int64_t slot = row % std::ssize(held_);
    float* const start = values_.data() + (slot * row_stride());
    if (std::exchange(held_[static_cast<std::size_t>(slot)], row) != row) copy(images_ + (row * row_size()), start);
    latest_ = std::max(latest_, row);
    return start;
  }

  /// For that many rows after those that have been fetched.
  Prefetcher ahead(int64_t rows) const {
    return {images_, {(latest_ + 1) * row_size(), std::min(latest_ + 1 + rows, all_rows_) * row_size()}};
  }

 private:
  int64_t row_size() const { return std::ssize(places_) * channels_; }
  int64_t row_stride() const { return ceil_div(channels_, block) * block_stride_; }

  HWY_NOINLINE HWY_FLATTEN void copy(Elements pixel, float* row) const {
    const int64_t channels = channels_;
    const int64_t stride = block_stride_;
    for (const int64_t place : places_) {
      float* to = row + (place * block);
      int64_t channel = 0;
      for (; channel + block <= channels; channel += block, to += stride) {
        const Line<2> values = {load(pixel, channel, Whole()), load(pixel, channel + lanes, Whole())};
        hn::Store(values[0], singles, to);
        hn::Store(values[1], singles, to + lanes);
      }
      for_vectors(channels - channel, [&](int64_t at, auto extent)
                                          HWY_ATTR { hn::Store(load(pixel, channel + at, extent), singles, to + at); });
      pixel = pixel + channels;
    }
  }

  Elements images_;
  int64_t channels_;
  int64_t all_rows_;
  std::vector<int64_t> places_;
  int64_t block_stride_;
  std::vector<int64_t> held_;
  hwy::AlignedVector<float> values_;
  int64_t latest_ = 0;
};

struct Tap {
  const float* pixels;  ///< What it meets at the start of a run.
  int64_t filter;       ///< Where its weights lie.
};

/// Target pixels of one row that have the same taps.
struct Run {
  std::span<const Tap> taps;
  int64_t offset;  ///< In the target.
  int64_t pixels;
  int64_t pixel_stride;
};

struct Tile {
  std::span<const Tap> taps;
  int64_t source;  ///< From each tap's pixels.
  int64_t target;
  int64_t pixel_stride;
  int64_t pixels;
  int64_t channel;
};

HWY_INLINE Whole extent_of(Whole whole, int64_t /*column*/) { return whole; }
HWY_INLINE Tail extent_of(Tail tail, int64_t column) {
  return {static_cast<std::size_t>(std::clamp<int64_t>(static_cast<int64_t>(tail.count) - (column * lanes), 0, lanes))};
}

/// Calls `work(vector, at, extent)` for each of the registers that the target has a place for.
template <int Pixels>
HWY_INLINE void for_target(Accumulators<Pixels, 2>& registers, const Tile& tile, auto extent, const auto& work) {
  registers.for_each([&](Vector& vector, int64_t pixel, int64_t column) HWY_ATTR {
    if (pixel >= tile.pixels) return;
    work(vector, tile.target + (pixel * tile.pixel_stride) + (column * lanes), extent_of(extent, column));
  });
}

template <int Pixels>
HWY_INLINE void add_taps(Accumulators<Pixels, 2>& registers, const Tile& tile, const float* filters) {
  for (const Tap& tap : tile.taps) {
    const float* const pixels = tap.pixels + tile.source;
    const float* const own = filters + tap.filter + tile.channel;
    const Line<2> weights = {hn::Load(singles, own), hn::Load(singles, own + lanes)};
    registers.for_each([&](Vector& sum, int64_t pixel, int64_t column) HWY_ATTR {
      sum = hn::MulAdd(weights[column], hn::Load(singles, pixels + (pixel * block) + (column * lanes)), sum);
    });
  }
}

template <int Pixels>
HWY_INLINE void compute(const Tile& tile, auto extent, const Forward& data) {
  Accumulators<Pixels, 2> registers;
  if (data.bias != nullptr) {
    registers.for_each([&](Vector& sum, int64_t /*pixel*/, int64_t column) HWY_ATTR {
      sum = load(data.bias, tile.channel + (column * lanes), extent_of(extent, column));
    });
  }
  add_taps(registers, tile, data.filters);
  if (data.relu) {
    registers.for_each([](Vector& sum, int64_t /*pixel*/, int64_t /*column*/)
                           HWY_ATTR { sum = at_least(all(0), sum); });
  }
  for_target(registers, tile, extent,
             [&](Vector& sum, int64_t at, auto own) HWY_ATTR { store(sum, data.output, at, own); });
}

template <int Pixels>
HWY_INLINE void compute(const Tile& tile, auto extent, const Backward& data) {
  if (data.sums != nullptr) {
    Accumulators<Pixels, 2> inputs;
    for_target(inputs, tile, extent,
               [&](Vector& input, int64_t at, auto own) HWY_ATTR { input = load(data.input, at, own); });
    for (const Tap& tap : tile.taps) {
      const float* const pixels = tap.pixels + tile.source;
      Line<2> products;
      inputs.for_each([&](Vector& input, int64_t pixel, int64_t column) HWY_ATTR {
        const Vector grad = hn::Load(singles, pixels + (pixel * block) + (column * lanes));
        products[column] = pixel == 0 ? hn::Mul(input, grad) : hn::MulAdd(input, grad, products[column]);
      });
      float* const sums = data.sums + tap.filter + tile.channel;
      __builtin_prefetch(sums + block, 1);
      add_to(products[0], sums, 0, Whole());
      add_to(products[1], sums, lanes, Whole());
    }
  }
  if (!data.input_grad) return;
  Accumulators<Pixels, 2> registers;
  add_taps(registers, tile, data.filters);
  for_target(registers, tile, extent,
             [&](Vector& sum, int64_t at, auto own) HWY_ATTR { store(sum, data.input_grad, at, own); });
}

/// What the next target row needs.
struct Ahead {
  Prefetcher source;
  Prefetcher target;
  int64_t source_share;  ///< Source pixels for each of the target's.
};

/// The tiles of all channels. `data` is a copy, or it would be read again after every store.
template <int Pixels>
HWY_NOINLINE HWY_FLATTEN void compute_pixels(Tile tile, int64_t channels, int64_t block_stride, const auto data,
                                             Ahead& ahead) {
  constexpr int64_t lines = ceil_div(Pixels * block, floats_in_a_line);
  for (; tile.channel + block <= channels; tile.channel += block, tile.target += block, tile.source += block_stride) {
    ahead.source.fetch(lines * ahead.source_share);
    ahead.target.fetch(lines);
    compute<Pixels>(tile, Whole(), data);
  }
  if (tile.channel < channels) compute<Pixels>(tile, Tail{static_cast<std::size_t>(channels - tile.channel)}, data);
}

void compute_run(const Run& run, int64_t channels, int64_t block_stride, const auto& data, Ahead& ahead) {
  for (int64_t first = 0; first < run.pixels;) {
    const int64_t left = run.pixels - first;
    const bool is_short = left <= short_tile || left == 2 * int64_t{short_tile};
    const Tile tile{.taps = run.taps,
                    .source = first * block,
                    .target = run.offset + (first * run.pixel_stride),
                    .pixel_stride = run.pixel_stride,
                    .pixels = std::min<int64_t>(left, is_short ? short_tile : long_tile),
                    .channel = 0};
    is_short ? compute_pixels<short_tile>(tile, channels, block_stride, data, ahead)
             : compute_pixels<long_tile>(tile, channels, block_stride, data, ahead);
    first += tile.pixels;
  }
}

/// For the row after `row`, if that is among `rows`.
Prefetcher next_row(Elements images, int64_t row, Range rows, int64_t row_size) {
  return {images, {(row + 1) * row_size, std::min(row + 2, rows.end) * row_size}};
}

}  // namespace

void convolve(const Shape& shape, Range output_rows, const Forward& data) {
  const auto [images, channels, down, across, stride, padding, dilation] = shape;
  // A padded row is sorted by the remainder of each column over the stride.
  const int64_t phase_length = ceil_div(across.inputs + (2 * padding), stride) + long_tile;
  const auto place_of = [&](int64_t column) { return (column % stride * phase_length) + (column / stride); };
  std::vector<int64_t> places(static_cast<std::size_t>(across.inputs));
  for (int64_t column = padding; int64_t& place : places) place = place_of(column++);
  SourceRows source(shape, data.input, down.inputs, std::move(places), stride * phase_length,
                    ((down.kernel - 1) * dilation) + 1);

  const int64_t row_size = across.outputs * channels;
  std::vector<Tap> taps;
  for (int64_t row = output_rows.begin; row < output_rows.end; ++row) {
    taps.clear();
    for (int64_t i = 0; i < down.kernel; ++i) {
      const int64_t y = (row % down.outputs * stride) + (i * dilation) - padding;
      if (y < 0 || y >= down.inputs) continue;
      const float* const pixels = source.fetch((row / down.outputs * down.inputs) + y);
      for (int64_t j = 0; j < across.kernel; ++j) {
        taps.push_back({pixels + (place_of(j * dilation) * block), ((i * across.kernel) + j) * shape.tap_stride()});
      }
    }
    Ahead ahead{source.ahead(stride), next_row(data.output, row, output_rows, row_size), stride * stride};
    const Run run{.taps = taps, .offset = row * row_size, .pixels = across.outputs, .pixel_stride = channels};
    compute_run(run, channels, source.block_stride(), data, ahead);
  }
}

void differentiate(const Shape& shape, Range input_rows, const Backward& data) {
  const auto [images, channels, down, across, stride, padding, dilation] = shape;
  const int64_t margin = ceil_div((across.kernel - 1) * dilation, stride);
  std::vector<int64_t> places(static_cast<std::size_t>(across.outputs));
  for (int64_t column = margin; int64_t& place : places) place = column++;
  const int64_t length = margin + ceil_div(across.inputs + (2 * padding), stride) + long_tile;
  SourceRows source(shape, data.grad, down.outputs, std::move(places), length,
                    ((down.kernel - 1) * dilation / stride) + 1);

  const int64_t row_size = across.inputs * channels;
  std::vector<Tap> taps;
  for (int64_t row = input_rows.begin; row < input_rows.end; ++row) {
    Ahead ahead{source.ahead(1), next_row(data.input, row, input_rows, row_size), 1};
    // Columns that are a stride apart are met by the same taps.
    for (int64_t phase = 0; phase < std::min(stride, across.inputs); ++phase) {
      taps.clear();
      for (int64_t i = 0; i < down.kernel; ++i) {
        const int64_t top = (row % down.inputs) + padding - (i * dilation);
        if (top < 0 || top % stride != 0 || top / stride >= down.outputs) continue;
        const float* const pixels = source.fetch((row / down.inputs * down.outputs) + (top / stride));
        for (int64_t j = 0; j < across.kernel; ++j) {
          const int64_t left = phase + padding - (j * dilation);
          if (left % stride != 0) continue;
          taps.push_back(
              {pixels + ((margin + (left / stride)) * block), ((i * across.kernel) + j) * shape.tap_stride()});
        }
      }
      const Run run{.taps = taps,
                    .offset = (row * row_size) + (phase * channels),
                    .pixels = ceil_div(across.inputs - phase, stride),
                    .pixel_stride = stride * channels};
      compute_run(run, channels, source.block_stride(), data, ahead);
    }
  }
}

}  // namespace trainctl::kernels::depthwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::depthwise {

HWY_EXPORT(convolve);
HWY_EXPORT(differentiate);

void convolve(const Shape& shape, Range output_rows, const Forward& data) {
  HWY_DYNAMIC_DISPATCH(convolve)(shape, output_rows, data);
}

void differentiate(const Shape& shape, Range input_rows, const Backward& data) {
  HWY_DYNAMIC_DISPATCH(differentiate)(shape, input_rows, data);
}

}  // namespace trainctl::kernels::depthwise
#endif
