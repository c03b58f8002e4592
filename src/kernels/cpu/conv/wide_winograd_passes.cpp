#include "kernels/cpu/conv/wide_winograd_passes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/wide_winograd_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/row_groups_inl.h"
#include "kernels/cpu/conv/wide_winograd_schemes_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::wide_winograd::HWY_NAMESPACE {
namespace {

constexpr int64_t block = floats_in_a_line;
/// The outputs that a matmul takes at a time.
constexpr int64_t columns = 2 * lanes;

/// Where a tile's pixels lie in an image, or -1 for those beyond its edges.
template <int Side>
auto offsets_of(const Convolution& convolution, const Images& images, int64_t tile, int64_t step, int64_t padding) {
  const auto [image, row, column] = convolution.place_of(tile);
  const int64_t top = (row * step) - padding;
  const int64_t left = (column * step) - padding;
  std::array<std::array<int64_t, Side>, Side> offsets;
  for (int64_t y = top; y < top + Side; ++y) {
    for (int64_t x = left; x < left + Side; ++x) {
      const bool lies_within = y >= 0 && y < images.height && x >= 0 && x < images.width;
      offsets[y - top][x - left] =
          lies_within ? ((((image * images.height) + y) * images.width) + x) * images.channels : -1;
    }
  }
  return offsets;
}

template <int From, int To, Line<To> (*Transform)(const Line<From>&)>
HWY_NOINLINE HWY_FLATTEN void gather(const Convolution& convolution, const Images images, int64_t tile, int64_t step,
                                     int64_t padding, const Panel panel) {
  const auto offsets = offsets_of<From>(convolution, images, tile, step, padding);
  for (int64_t channel = 0; channel < images.channels; channel += lanes) {
    const Elements in = images.values + channel;
    float* const out = panel.at(tile, channel);
    transform_square<From, To, Transform>(
        [&](int64_t y, int64_t x) HWY_ATTR { return offsets[y][x] < 0 ? all(0) : load(in, offsets[y][x], Whole()); },
        [&](int64_t y, int64_t x, Vector value) HWY_ATTR { store(value, out, ((To * y) + x) * block, Whole()); });
  }
}

/// Takes a tile's products, which lie `stride` apart, to the output.
template <class S>
HWY_NOINLINE HWY_FLATTEN void scatter(const Convolution& convolution, int64_t tile, int64_t first_output,
                                      const float* products, int64_t stride) {
  const auto offsets = offsets_of<S::outputs>(convolution, convolution.output, tile, S::outputs, 0);
  const Vector floor = all(convolution.relu ? 0 : -HUGE_VALF);
  HWY_UNROLL(1)
  for (int64_t column = 0; column < columns; column += lanes) {
    const Elements out = convolution.output.values + (first_output + column);
    const Vector bias = convolution.bias != nullptr ? load(convolution.bias, first_output + column, Whole()) : all(0);
    transform_square<S::side, S::outputs, S::output>(
        [&](int64_t y, int64_t x) HWY_ATTR { return load(products, (((S::side * y) + x) * stride) + column, Whole()); },
        [&](int64_t y, int64_t x, Vector sum) HWY_ATTR {
          if (offsets[y][x] >= 0) store(at_least(floor, hn::Add(sum, bias)), out, offsets[y][x], Whole());
        });
  }
}

// A vector has the same tap of several outputs, whose filters lie `stride` apart. Squares of taps and outputs are
// transposed, and the last overlaps the one before it.
constexpr int64_t taps_at_once = std::min<int64_t>(lanes, 9);
constexpr auto taps_extent = std::get<(lanes < 9 ? 0 : 1)>(std::pair(Whole(), Tail{9}));

HWY_INLINE Line<9> load_taps(const float* filters, int64_t stride) {
  Line<9> taps;
  HWY_UNROLL(3)
  for (int64_t first = 0; first < 9; first += taps_at_once) {
    const int64_t start = std::min(first, 9 - taps_at_once);
    Line<lanes> square;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i) square[i] = load(filters, (i * stride) + start, taps_extent);
    transpose(square);
    HWY_UNROLL(9)
    for (int64_t tap = first; tap < start + taps_at_once; ++tap) taps[tap] = square[tap - start];
  }
  return taps;
}

HWY_INLINE void store_taps(const Line<9>& taps, float* filters, int64_t stride) {
  HWY_UNROLL(3)
  for (int64_t first = 0; first < 9; first += taps_at_once) {
    const int64_t start = std::min(first, 9 - taps_at_once);
    Line<lanes> square;
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i) square[i] = taps[std::min<int64_t>(start + i, 8)];
    transpose(square);
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i) store(square[i], filters, (i * stride) + start, taps_extent);
  }
}

/// Transformed filters, and their gradients, lie as [component][input][column].
constexpr int64_t filter_stride = (inputs_at_once + 1) * columns;

/// Calls `work` with the weights and the place among the transformed filters, for each input and vector of outputs.
HWY_INLINE void for_filters(const Filters filters, Range inputs, int64_t first_output, const auto& work) {
  HWY_UNROLL(1)
  for (int64_t column = 0; column < columns; column += lanes) {
    float* weights = filters.values + ((first_output + column) * filters.output_stride);
    for (int64_t input = inputs.begin; input < inputs.end; ++input) {
      work(weights + (input * filters.input_stride), ((input - inputs.begin) * columns) + column);
    }
  }
}

template <class S>
HWY_NOINLINE HWY_FLATTEN void transform_filters(const Filters filters, Range inputs, int64_t first_output, float* out) {
  for_filters(filters, inputs, first_output, [&](const float* weights, int64_t place) HWY_ATTR {
    const Line<9> w = load_taps(weights, filters.output_stride);
    const Line<9> taps = filters.is_reversed ? Line<9>{w[8], w[7], w[6], w[5], w[4], w[3], w[2], w[1], w[0]} : w;
    transform_square<3, S::side, S::filter>([&](int64_t y, int64_t x) HWY_ATTR { return taps[(3 * y) + x]; },
                                            [&](int64_t y, int64_t x, Vector value) HWY_ATTR {
                                              store(value, out, (((S::side * y) + x) * filter_stride) + place, Whole());
                                            });
  });
}

template <class S>
HWY_NOINLINE HWY_FLATTEN void restore_filters(const Filters filters, Range inputs, int64_t first_output,
                                              const float* sums, bool adds) {
  for_filters(filters, inputs, first_output, [&](float* weights, int64_t place) HWY_ATTR {
    Line<9> taps;
    taps.fill(all(0));  // Empty braces would leave NEON's vectors as they are.
    if (adds) taps = load_taps(weights, filters.output_stride);
    transform_square<S::side, 3, S::filter_transposed>(
        [&](int64_t y, int64_t x)
            HWY_ATTR { return load(sums, (((S::side * y) + x) * filter_stride) + place, Whole()); },
        [&](int64_t y, int64_t x, Vector value) HWY_ATTR { taps[(3 * y) + x] = hn::Add(taps[(3 * y) + x], value); });
    store_taps(taps, weights, filters.output_stride);
  });
}

/// Asks for one of `shares` parts of the weights, so that memory works while the matmuls are computed.
void prefetch_filters(const Filters& filters, Range inputs, int64_t first_output, int64_t share, int64_t shares) {
  const float* const start =
      filters.values + (inputs.begin * filters.input_stride) + (first_output * filters.output_stride);
  const bool lies_by_output = filters.output_stride > filters.input_stride;
  const int64_t runs = lies_by_output ? columns : inputs.size();
  const int64_t length = 9 * (lies_by_output ? inputs.size() : columns);
  for (int64_t run = runs * share / shares; run < runs * (share + 1) / shares; ++run) {
    const float* const first = start + (run * std::max(filters.input_stride, filters.output_stride));
    for (int64_t at = 0; at < length; at += floats_in_a_line) __builtin_prefetch(first + at, 0, 2);
  }
}

template <int Rows>
HWY_INLINE void store_rows(Accumulators<Rows, 2>& registers, float* out) {
  registers.for_each([&](Vector& sum, int64_t row, int64_t column)
                         HWY_ATTR { store(sum, out, (row * columns) + (column * lanes), Whole()); });
}

/// One component's [tiles, inputs] by [inputs, columns].
template <int64_t TileStride>
HWY_NOINLINE HWY_FLATTEN void multiply(const float* values, int64_t block_stride, int64_t tiles, int64_t inputs,
                                       const float* filters, bool adds, float* products) {
  for_row_groups(tiles, [&](auto rows, int64_t tile) HWY_ATTR {
    float* const out = products + (tile * columns);
    Accumulators<rows, 2> registers;
    if (adds) {
      registers.for_each([&](Vector& sum, int64_t row, int64_t column)
                             HWY_ATTR { sum = load(out, (row * columns) + (column * lanes), Whole()); });
    }
    const float* numbers = values + (tile * TileStride);
    for (const float* weights = filters; weights < filters + (inputs * columns); numbers += block_stride) {
      // The next component's.
      HWY_UNROLL(12)
      for (int64_t row = 0; row < rows; ++row) __builtin_prefetch(numbers + (row * TileStride) + block, 0, 2);
      HWY_UNROLL(2)
      for (int64_t i = 0; i < block; ++i, weights += columns) registers.add(numbers + i, TileStride, weights, lanes);
    }
    store_rows(registers, out);
  });
}

/// One component's [block of inputs, tiles] by [tiles, columns].
template <int64_t TileStride>
HWY_NOINLINE HWY_FLATTEN void multiply_transposed(const float* values, const float* grads, int64_t next_vector,
                                                  int64_t tiles, float* sums) {
  for_row_groups(block, [&](auto rows, int64_t input) HWY_ATTR {
    Accumulators<rows, 2> registers;
    for (int64_t at = 0; at < tiles * TileStride; at += TileStride) {
      // The next component's.
      __builtin_prefetch(values + at + block, 0, 2);
      __builtin_prefetch(grads + at + block + (input > 0 ? next_vector : 0), 0, 2);
      registers.add(values + at + input, 1, grads + at, next_vector);
    }
    store_rows(registers, sums + (input * columns));
  });
}

Range needed_among(const Convolution& convolution, int64_t component, Range tiles) {
  const Range needing = convolution.tiles_needing(component);
  return {std::clamp(needing.begin, tiles.begin, tiles.end), std::clamp(needing.end, tiles.begin, tiles.end)};
}

template <class S>
void convolve_columns(const Convolution& convolution, const Panel& panel, Range tiles, int64_t output, float* scratch) {
  constexpr int64_t components = components_of(S::scheme);
  const int64_t channels = convolution.input.channels;
  const int64_t rows = round_up(tiles.size(), tile_unit);
  const int64_t product_stride = (rows + 1) * columns;
  float* const filters = scratch;
  float* const products = scratch + (components * filter_stride);
  const auto inputs_from = [&](int64_t first) { return Range{first, std::min(first + inputs_at_once, channels)}; };
  for (int64_t first = 0; first < channels; first += inputs_at_once) {
    const Range inputs = inputs_from(first);
    transform_filters<S>(convolution.filters, inputs, output, filters);
    const bool is_last = inputs.end == channels;
    const int64_t next_output = is_last ? (output + columns) % convolution.output.channels : output;
    for (int64_t component = 0; component < components; ++component) {
      prefetch_filters(convolution.filters, inputs_from(inputs.end % channels), next_output, component, components);
      const Range needed = needed_among(convolution, component, tiles);
      if (needed.size() == 0) continue;
      const int64_t skipped = (needed.begin - tiles.begin) / tile_unit * tile_unit;
      multiply<Panel::tile_stride(S::scheme)>(
          panel.at(tiles.begin + skipped, first) + (component * block), panel.block_stride(),
          round_up(needed.end - tiles.begin, tile_unit) - skipped, inputs.size(), filters + (component * filter_stride),
          first > 0, products + (component * product_stride) + (skipped * columns));
    }
  }
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    scatter<S>(convolution, tile, output, products + ((tile - tiles.begin) * columns), product_stride);
  }
}

template <class S>
void correlate_columns(const Convolution& convolution, const Panel& values, const Panel& grads, Range inputs,
                       int64_t output, float* sums) {
  constexpr int64_t components = components_of(S::scheme);
  const int64_t first_tile = values.tiles.begin;
  const int64_t next_vector = grads.at(first_tile, output + lanes) - grads.at(first_tile, output);
  for (int64_t component = 0; component < components; ++component) {
    prefetch_filters(convolution.filters, inputs, output, component, components);
    const Range needed = needed_among(convolution, component, values.tiles);
    for (int64_t input = inputs.begin; input < inputs.end; input += block) {
      multiply_transposed<Panel::tile_stride(S::scheme)>(
          values.at(needed.begin, input) + (component * block), grads.at(needed.begin, output) + (component * block),
          next_vector, needed.size(), sums + (component * filter_stride) + ((input - inputs.begin) * columns));
    }
  }
  restore_filters<S>(convolution.filters, inputs, output, sums, first_tile > 0);
}

}  // namespace

void transform_input(const Convolution& convolution, int64_t tile, const Panel& inputs) {
  with_scheme(convolution.scheme, [&]<class S>(S /*scheme*/) {
    gather<S::window, S::side, S::input>(convolution, convolution.input, tile, S::step, S::padding, inputs);
  });
}

void transform_gradient(const Convolution& convolution, int64_t tile, const Panel& grads) {
  with_forward_scheme(convolution.scheme, [&]<class S>(S /*scheme*/) {
    gather<S::outputs, S::side, S::output_transposed>(convolution, convolution.output, tile, S::outputs, 0, grads);
  });
}

void convolve(const Convolution& convolution, const Panel& inputs, Range tiles, Range outputs, float* scratch) {
  with_scheme(convolution.scheme, [&]<class S>(S /*scheme*/) {
    for (int64_t output = outputs.begin; output < outputs.end; output += columns) {
      convolve_columns<S>(convolution, inputs, tiles, output, scratch);
    }
  });
}

void correlate(const Convolution& convolution, const Panel& inputs, const Panel& grads, Range input_channels,
               Range outputs, float* scratch) {
  with_forward_scheme(convolution.scheme, [&]<class S>(S /*scheme*/) {
    for (int64_t output = outputs.begin; output < outputs.end; output += columns) {
      correlate_columns<S>(convolution, inputs, grads, input_channels, output, scratch);
    }
  });
}

}  // namespace trainctl::kernels::wide_winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::wide_winograd {

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_gradient);
HWY_EXPORT(convolve);
HWY_EXPORT(correlate);

void transform_input(const Convolution& convolution, std::int64_t tile, const Panel& inputs) {
  HWY_DYNAMIC_DISPATCH(transform_input)(convolution, tile, inputs);
}

void transform_gradient(const Convolution& convolution, std::int64_t tile, const Panel& grads) {
  HWY_DYNAMIC_DISPATCH(transform_gradient)(convolution, tile, grads);
}

void convolve(const Convolution& convolution, const Panel& inputs, Range tiles, Range outputs, float* scratch) {
  HWY_DYNAMIC_DISPATCH(convolve)(convolution, inputs, tiles, outputs, scratch);
}

void correlate(const Convolution& convolution, const Panel& inputs, const Panel& grads, Range input_channels,
               Range outputs, float* scratch) {
  HWY_DYNAMIC_DISPATCH(correlate)(convolution, inputs, grads, input_channels, outputs, scratch);
}

}  // namespace trainctl::kernels::wide_winograd
#endif
