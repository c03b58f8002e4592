#include "kernels/cpu/conv/winograd_passes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/conv/prefetcher.h"
#include "kernels/cpu/vector_targets.h"

// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/winograd_transforms_inl.h"
#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::winograd::HWY_NAMESPACE {
namespace {

/// Applies `Transform` along both axes of a square.
template <int From, int To, Line<To> (*Transform)(const Line<From>&)>
HWY_INLINE void transform_square(const auto& load, const auto& store) {
  std::array<Line<To>, From> halfway;
  HWY_UNROLL(6)
  for (int y = 0; y < From; ++y) {
    Line<From> row;
    HWY_UNROLL(6)
    for (int x = 0; x < From; ++x) row[x] = load(y, x);
    halfway[y] = Transform(row);
  }
  HWY_UNROLL(6)
  for (int x = 0; x < To; ++x) {
    Line<From> column;
    HWY_UNROLL(6)
    for (int y = 0; y < From; ++y) column[y] = halfway[y][x];
    const Line<To> result = Transform(column);
    HWY_UNROLL(6)
    for (int y = 0; y < To; ++y) store(y, x, result[y]);
  }
}

/// A square of an image, which may reach over its edges.
struct Window {
  int64_t offset;
  int64_t row_stride;
  int64_t channels;
  Range rows;
  Range columns;

  bool has(int64_t y, int64_t x) const {
    return y >= rows.begin && y < rows.end && x >= columns.begin && x < columns.end;
  }
  bool is_whole(int side) const { return has(0, 0) && has(side - 1, side - 1); }
  int64_t at(int64_t y, int64_t x) const { return offset + (y * row_stride) + (x * channels); }
};

/// Goes through the tiles in order.
class Tiles {
 public:
  Tiles(const Shape& shape, int64_t first)
      : shape_(shape),
        image_(first / (shape.tiles_down() * shape.tiles_across())),
        top_(4 * (first / shape.tiles_across() % shape.tiles_down())),
        left_(4 * (first % shape.tiles_across())) {}

  Window input() const { return window(shape_.height, shape_.width, shape_.inputs, shape_.padding); }
  Window output() const { return window(shape_.output_height(), shape_.output_width(), shape_.outputs, 0); }

  void advance() {
    if (left_ += 4; left_ < shape_.output_width()) return;
    left_ = 0;
    if (top_ += 4; top_ < shape_.output_height()) return;
    top_ = 0;
    ++image_;
  }

 private:
  Window window(int64_t height, int64_t width, int64_t channels, int64_t padding) const {
    const int64_t top = top_ - padding;
    const int64_t left = left_ - padding;
    return {((((image_ * height) + top) * width) + left) * channels,
            width * channels,
            channels,
            {-top, height - top},
            {-left, width - left}};
  }

  const Shape& shape_;
  int64_t image_;
  int64_t top_;
  int64_t left_;
};

/// Some tiles' transformed values, as [component][block of channels][tile][channel in the block].
struct Panel {
  float* values;
  int64_t block_stride;
  int64_t stride;

  Panel(const Shape& shape, float* start)
      : values(start),
        block_stride(shape.tiles_at_once() * block),
        stride((blocks_of(std::max(shape.inputs, shape.outputs)) * block_stride) + block) {}

  float* at(int64_t tile, int64_t channel) const {
    return values + (channel / block * block_stride) + (tile * block) + (channel % block);
  }
};

/// Calls `work` with types for whether the images are bfloat16, and whether the whole square lies within them.
HWY_INLINE void with_known_case(Elements images, bool is_whole, const auto& work) {
  const auto with_type = [&](auto lies_within) HWY_ATTR {
    images.is_bfloat ? work(std::true_type(), lies_within) : work(std::false_type(), lies_within);
  };
  is_whole ? with_type(std::true_type()) : with_type(std::false_type());
}

// These two take one vector of channels. Inlined, they would have all their addresses worked out ahead, and spilled.

template <int Side, Line<6> (*Transform)(const Line<Side>&), bool IsBfloat, bool LiesWithin>
HWY_NOINLINE HWY_FLATTEN void gather_vector(void* channels, const Window& window, auto extent, float* HWY_RESTRICT out,
                                            int64_t stride) {
  const Window own = window;  // Or it would be read again after every store.
  const Elements in(channels, IsBfloat);
  transform_square<Side, 6, Transform>(
      [&](int64_t y, int64_t x)
          HWY_ATTR { return LiesWithin || own.has(y, x) ? load(in, own.at(y, x), extent) : hn::Zero(singles); },
      [&](int64_t y, int64_t x, Vector value) HWY_ATTR { store(value, out, ((6 * y) + x) * stride, Whole()); });
}

template <bool IsBfloat, bool LiesWithin>
HWY_NOINLINE HWY_FLATTEN void scatter_vector(const float* in, int64_t stride, Vector bias, Vector floor, void* channels,
                                             const Window& window, auto extent) {
  const Window own = window;
  const Elements out(channels, IsBfloat);
  transform_square<6, 4, output_transform>([&](int64_t y, int64_t x)
                                               HWY_ATTR { return load(in, ((6 * y) + x) * stride, Whole()); },
                                           [&](int64_t y, int64_t x, Vector sum) HWY_ATTR {
                                             if (LiesWithin || own.has(y, x)) {
                                               store(at_least(floor, hn::Add(sum, bias)), out, own.at(y, x), extent);
                                             }
                                           });
}

template <int Side, Line<6> (*Transform)(const Line<Side>&)>
HWY_INLINE void gather_tile(Elements images, const Window& window, const Panel& panel, int64_t tile) {
  with_known_case(images, window.is_whole(Side), [&](auto is_bfloat, auto lies_within) HWY_ATTR {
    for (int64_t channel = 0; channel < blocks_of(window.channels) * block; channel += lanes) {
      const auto gather = [&](auto extent) HWY_ATTR {
        gather_vector<Side, Transform, is_bfloat, lies_within>((images + channel).start, window, extent,
                                                               panel.at(tile, channel), panel.stride);
      };
      const int64_t left = std::max<int64_t>(window.channels - channel, 0);
      left >= lanes ? gather(Whole()) : gather(Tail{static_cast<std::size_t>(left)});
    }
  });
}

HWY_INLINE void scatter_tile(const Panel& panel, int64_t tile, const Window& window, const Convolution& data) {
  with_known_case(data.output, window.is_whole(4), [&](auto is_bfloat, auto lies_within) HWY_ATTR {
    for_vectors(window.channels, [&](int64_t channel, auto extent) HWY_ATTR {
      scatter_vector<is_bfloat, lies_within>(
          panel.at(tile, channel), panel.stride,
          data.bias != nullptr ? load(data.bias, channel, extent) : hn::Zero(singles), all(data.relu ? 0 : -HUGE_VALF),
          (data.output + channel).start, window, extent);
    });
  });
}

/// From one vector of channels to the next, which is in another block only if a vector fills one.
constexpr int64_t next_vector(int64_t block_stride) { return lanes == block ? block_stride : lanes; }

Prefetcher ahead_of(Elements images, const Window& first, const Window& last, int side) {
  return {images, {std::max<int64_t>(first.at(side - 4, 0), 0), last.at(side - 1, side)}};
}

/// The pixels of the next tiles.
struct Ahead {
  Prefetcher input;
  Prefetcher output;
  int64_t lines = 0;  ///< Of each, for every 16 steps of a matmul.

  HWY_INLINE void fetch() {
    input.fetch(lines);
    output.fetch(lines);
  }
};

template <int Width>
HWY_INLINE void multiply_columns(const Shape& shape, const Panel& from, const float* filters, int64_t tiles,
                                 int64_t output, const Panel& to, Ahead& ahead) {
  constexpr int rows = has_32_registers ? tiles_per_matmul : tiles_per_matmul / 2;
  const int64_t filter_block = blocks_of(shape.inputs) * block * block;
  for (int64_t tile = 0; tile < tiles; tile += rows) {
    Accumulators<rows, Width> registers;
    const float* weights = filters + (output / block * filter_block) + (output % block);
    for (int64_t input = 0; input < shape.inputs; input += block) {
      const float* values = from.at(tile, input);
      ahead.fetch();
      HWY_UNROLL(4)
      for (int64_t i = 0; i < block; ++i, weights += block) {
        registers.add(values + i, block, weights, next_vector(filter_block));
      }
    }
    float* out = to.at(tile, output);
    const int64_t stride = next_vector(to.block_stride);
    registers.for_each([&](Vector& sum, int64_t row, int64_t column)
                           HWY_ATTR { hn::Store(sum, singles, out + (row * block) + (column * stride)); });
  }
}

template <int Rows, int Width>
HWY_INLINE void correlate_rows(const float* values, const float* grads, int64_t grad_stride, int64_t tiles, float* sums,
                               int64_t sum_stride, Ahead& ahead) {
  const auto place = [&](int64_t row, int64_t column) { return sums + (row * block) + (column * sum_stride); };
  Accumulators<Rows, Width> registers;
  registers.for_each([&](Vector& /*sum*/, int64_t row, int64_t column) HWY_ATTR {
    if (column == 0 || lanes == block) __builtin_prefetch(place(row, column), 1);
  });
  ahead.fetch();
  HWY_UNROLL(2)
  for (int64_t tile = 0; tile < tiles; ++tile) {
    registers.add(values + (tile * block), 1, grads + (tile * block), grad_stride);
  }
  registers.for_each([&](Vector& sum, int64_t row, int64_t column)
                         HWY_ATTR { add_to(sum, place(row, column), 0, Whole()); });
}

template <int Width>
HWY_INLINE void correlate_columns(const Shape& shape, const Panel& inputs, const Panel& grads, int64_t tiles,
                                  int64_t output, float* sums, Ahead& ahead) {
  const int64_t filter_block = blocks_of(shape.inputs) * block * block;
  float* const own = sums + (output / block * filter_block) + (output % block);
  for (int64_t input = 0; input < shape.inputs;) {
    const auto take = [&](auto rows) HWY_ATTR {
      correlate_rows<rows, Width>(inputs.at(0, input), grads.at(0, output), next_vector(grads.block_stride), tiles,
                                  own + (input * block), next_vector(filter_block), ahead);
      input += rows;
    };
    if constexpr (has_32_registers || Width == 1) {
      take(std::integral_constant<int, (has_32_registers ? 16 : 8) / Width>());
    } else {
      // A block is 6, 6 and 4 rows.
      input % block < 12 ? take(std::integral_constant<int, 6>()) : take(std::integral_constant<int, 4>());
    }
  }
}

Ahead next_tiles(const Shape& shape, Range tiles, Elements input, Elements output) {
  if (tiles.begin >= tiles.end) return {};
  const Tiles first(shape, tiles.begin);
  const Tiles last(shape, std::min(tiles.end, tiles.begin + shape.tiles_at_once()) - 1);
  // With more channels there are more steps to spread the lines over.
  const int64_t lines = std::min<int64_t>(ceil_div(12 * lanes, std::min(shape.inputs, shape.outputs)), 8);
  return {ahead_of(input, first.input(), last.input(), 6), ahead_of(output, first.output(), last.output(), 4), lines};
}

}  // namespace

void convolve(const Shape& shape, Range tiles, const Convolution& data, float* scratch) {
  // Each component's product goes where the one before it was read from, which halves what the cache must hold.
  const Panel products(shape, scratch);
  const Panel inputs(shape, scratch + products.stride);
  for (int64_t first = tiles.begin; first < tiles.end; first += shape.tiles_at_once()) {
    const int64_t count = std::min(shape.tiles_at_once(), tiles.end - first);
    Tiles reading(shape, first);
    for (int64_t tile = 0; tile < count; ++tile, reading.advance()) {
      gather_tile<6, input_transform>(data.input, reading.input(), inputs, tile);
    }

    Ahead ahead = next_tiles(shape, {first + count, shape.tiles()}, data.input, data.output);
    Panel from = inputs;
    Panel to = products;
    for (int64_t component = 0; component < components;
         ++component, from.values += from.stride, to.values += to.stride) {
      const float* filters = data.filters + (component * shape.filter_stride());
      for_columns(shape.outputs, [&](auto width, int64_t output) HWY_ATTR {
        multiply_columns<width>(shape, from, filters, count, output, to, ahead);
      });
    }

    Tiles writing(shape, first);
    for (int64_t tile = 0; tile < count; ++tile, writing.advance()) {
      scatter_tile(products, tile, writing.output(), data);
    }
  }
}

void correlate(const Shape& shape, Range tiles, Elements input, Elements grad, float* sums, float* scratch) {
  std::fill_n(sums, components * shape.filter_stride(), 0.0F);
  for (int64_t first = tiles.begin; first < tiles.end; first += shape.tiles_at_once()) {
    const int64_t count = std::min(shape.tiles_at_once(), tiles.end - first);
    Panel inputs(shape, scratch);
    Panel grads(shape, scratch + (components * inputs.stride));
    Tiles reading(shape, first);
    for (int64_t tile = 0; tile < count; ++tile, reading.advance()) {
      gather_tile<6, input_transform>(input, reading.input(), inputs, tile);
      gather_tile<4, output_transform_transposed>(grad, reading.output(), grads, tile);
    }
    Ahead ahead = next_tiles(shape, {first + count, tiles.end}, input, grad);
    for (int64_t component = 0; component < components;
         ++component, inputs.values += inputs.stride, grads.values += grads.stride) {
      float* own = sums + (component * shape.filter_stride());
      for_columns(shape.outputs, [&](auto width, int64_t output) HWY_ATTR {
        correlate_columns<width>(shape, inputs, grads, count, output, own, ahead);
      });
    }
  }
}

void transform_filters(const Shape& shape, Range rows, const float* weights, bool is_reversed, float* filters) {
  const int64_t padded_inputs = blocks_of(shape.inputs) * block;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t input = row % padded_inputs;
    const int64_t first_output = row / padded_inputs * block;
    HWY_ALIGN std::array<float, 9 * block> taps{};
    for (int64_t i = 0; i < std::min(block, shape.outputs - first_output) && input < shape.inputs; ++i) {
      const float* own = weights + (9 * (is_reversed ? (input * shape.outputs) + first_output + i
                                                     : ((first_output + i) * shape.inputs) + input));
      for (int64_t tap = 0; tap < 9; ++tap) taps[(tap * block) + i] = own[is_reversed ? 8 - tap : tap];
    }
    for (int64_t i = 0; i < block; i += lanes) {
      transform_square<3, 6, filter_transform>(
          [&](int64_t y, int64_t x) HWY_ATTR { return hn::Load(singles, &taps[(((3 * y) + x) * block) + i]); },
          [&](int64_t y, int64_t x, Vector value) HWY_ATTR {
            hn::Store(value, singles, filters + (((6 * y) + x) * shape.filter_stride()) + (row * block) + i);
          });
    }
  }
}

void restore_filters(const Shape& shape, Range rows, const float* sums, int parts, float* weights) {
  const int64_t padded_inputs = blocks_of(shape.inputs) * block;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t input = row % padded_inputs;
    const int64_t first_output = row / padded_inputs * block;
    if (input >= shape.inputs) continue;
    HWY_ALIGN std::array<float, 9 * block> taps{};
    for (int64_t i = 0; i < block; i += lanes) {
      const auto load = [&](int64_t y, int64_t x) HWY_ATTR {
        Vector sum = hn::Zero(singles);
        for (int part = 0; part < parts; ++part) {
          sum = hn::Add(sum, hn::Load(singles, sums + (((part * components) + (6 * y) + x) * shape.filter_stride()) +
                                                   (row * block) + i));
        }
        return sum;
      };
      transform_square<6, 3, filter_transform_transposed>(load, [&](int64_t y, int64_t x, Vector value) HWY_ATTR {
        hn::Store(value, singles, &taps[(((3 * y) + x) * block) + i]);
      });
    }
    for (int64_t i = 0; i < std::min(block, shape.outputs - first_output); ++i) {
      for (int64_t tap = 0; tap < 9; ++tap) {
        weights[(9 * (((first_output + i) * shape.inputs) + input)) + tap] = taps[(tap * block) + i];
      }
    }
  }
}

}  // namespace trainctl::kernels::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace trainctl::kernels::winograd {

std::int64_t Shape::tiles_at_once() const {
  // More tiles use each filter more often, but must stay in the cache beside the filters for as long as those fit.
  const std::int64_t pairs = inputs * outputs;
  if (pairs <= std::int64_t{64} * 64) return 24;
  return pairs <= std::int64_t{256} * 256 ? 48 : 96;
}

std::int64_t Shape::scratch_size() const {
  return 2 * components * ((blocks_of(std::max(inputs, outputs)) * tiles_at_once()) + 1) * block;
}

HWY_EXPORT(transform_filters);
HWY_EXPORT(convolve);
HWY_EXPORT(correlate);
HWY_EXPORT(restore_filters);

void transform_filters(const Shape& shape, Range rows, const float* weights, bool is_reversed, float* filters) {
  HWY_DYNAMIC_DISPATCH(transform_filters)(shape, rows, weights, is_reversed, filters);
}

void convolve(const Shape& shape, Range tiles, const Convolution& data, float* scratch) {
  HWY_DYNAMIC_DISPATCH(convolve)(shape, tiles, data, scratch);
}

void correlate(const Shape& shape, Range tiles, Elements input, Elements grad, float* sums, float* scratch) {
  HWY_DYNAMIC_DISPATCH(correlate)(shape, tiles, input, grad, sums, scratch);
}

void restore_filters(const Shape& shape, Range rows, const float* sums, int parts, float* weights) {
  HWY_DYNAMIC_DISPATCH(restore_filters)(shape, rows, sums, parts, weights);
}

}  // namespace trainctl::kernels::winograd
#endif
