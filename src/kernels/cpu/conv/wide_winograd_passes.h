#pragma once

#include "kernels/cpu/elements.h"

/// Winograd's algorithm (see winograd_passes.h) for layers whose transformed filters would not stay in the cache. The
/// threads share a batch of transformed tiles. Each takes a few output channels at a time, and transforms their filters
/// just before it multiplies with them, so the transformed filters never reach memory. Nor does their gradient.
///
/// With a stride of 2, the filter's outer taps meet only even pixels and its middle tap only odd ones. Along an axis,
/// that is F(4, 2) plus 4 plain products, so a tile takes 81 multiplications in place of 144. F(4, 2) is F(4, 3) with a
/// first tap of 0, which leaves nothing of the first component.
///
/// A tile that the image's edge cuts short needs fewer components, which spares a sixth of the work at 7 by 7 pixels.
///
/// Images are channels-last. Each pass does a piece of the work on the calling thread.
namespace trainctl::kernels::wide_winograd {

enum class Scheme : std::uint8_t {
  same_size,  ///< A stride of 1, and its input's gradient.
  halving,    ///< A stride of 2.
  doubling,   ///< The input's gradient for a stride of 2.
};

constexpr std::int64_t components_of(Scheme scheme) { return scheme == Scheme::same_size ? 36 : 81; }

/// Numbers of channels, and the ranges of them that a pass takes, are multiples of this.
inline constexpr std::int64_t channel_unit = 32;
/// The matmuls take a multiple of this many tiles.
inline constexpr std::int64_t tile_unit = 4;

struct Images {
  Elements values;
  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
};

/// The 9 taps between an input and an output lie side by side.
struct Filters {
  float* values;
  std::int64_t input_stride;
  std::int64_t output_stride;
  bool is_reversed = false;  ///< Whether they are to be turned half round.
};

/// Counted in tiles.
struct TilePlace {
  std::int64_t image;
  std::int64_t row;
  std::int64_t column;
};

struct Convolution {
  Scheme scheme;
  std::int64_t images;
  Images input;
  Images output;
  Filters filters;
  const float* bias = nullptr;
  bool relu = false;

  std::int64_t tile_side() const { return scheme == Scheme::doubling ? 8 : 4; }
  std::int64_t tiles_down() const { return ceil_div(output.height, tile_side()); }
  std::int64_t tiles_across() const { return ceil_div(output.width, tile_side()); }
  std::int64_t tiles() const { return images * tiles_down() * tiles_across(); }

  /// Tiles come in four groups: those cut short by the bottom edge, the whole ones, those cut short by the right edge,
  /// and the corners. So those that need any one component are neighbours.
  TilePlace place_of(std::int64_t tile) const;
  Range tiles_needing(std::int64_t component) const;
};

/// Transformed tiles, as [block of channels][tile][component][channel in the block]. A block fills a cache line, and an
/// odd number of them keeps the tiles out of each other's cache sets.
struct Panel {
  float* values;
  Scheme scheme;
  Range tiles;

  static constexpr std::int64_t tile_stride(Scheme scheme) { return (components_of(scheme) | 1) * floats_in_a_line; }
  std::int64_t block_stride() const { return (round_up(tiles.size(), tile_unit) + 1) * tile_stride(scheme); }
  std::int64_t size(std::int64_t channels) const { return channels / floats_in_a_line * block_stride(); }
  float* at(std::int64_t tile, std::int64_t channel) const {
    return values + (channel / floats_in_a_line * block_stride()) + ((tile - tiles.begin) * tile_stride(scheme)) +
           (channel % floats_in_a_line);
  }
};

/// How many inputs' filters are transformed at a time.
inline constexpr std::int64_t inputs_at_once = 64;

/// The floats that a thread needs for a pass over this many tiles.
constexpr std::int64_t scratch_size(Scheme scheme, std::int64_t tiles) {
  return components_of(scheme) * (inputs_at_once + round_up(tiles, tile_unit) + 2) * channel_unit;
}

void transform_input(const Convolution& convolution, std::int64_t tile, const Panel& inputs);
/// Takes the output as its gradient.
void transform_gradient(const Convolution& convolution, std::int64_t tile, const Panel& grads);

/// Computes those tiles of those outputs. The tiles start a multiple of `tile_unit` into the panel.
void convolve(const Convolution& convolution, const Panel& inputs, Range tiles, Range outputs, float* scratch);

/// Takes the filters as their gradient, and adds the panels' share to it. The first tile's panels set it.
void correlate(const Convolution& convolution, const Panel& inputs, const Panel& grads, Range input_channels,
               Range outputs, float* scratch);

}  // namespace trainctl::kernels::wide_winograd
