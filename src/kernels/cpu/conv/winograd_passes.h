#pragma once

#include "kernels/cpu/elements.h"

/// Winograd's minimal filtering F(4x4, 3x3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"
/// (arXiv:1509.09308).
///
/// A convolution is a product of polynomials, and so can be had by evaluating both at a few points, multiplying the
/// values, and interpolating. For a 6 by 6 tile d of the input and a 3 by 3 filter w, the 4 by 4 outputs are
///
///     A^T [(G w G^T) * (B^T d B)] A
///
/// where * is elementwise. That takes 36 multiplications for each pair of channels, in place of 144. The sum over input
/// channels comes before A, so each of the 36 components is one matmul of [tiles, inputs] by [inputs, outputs], and the
/// transforms cost little beside those. The filters' gradient goes through the transposes of A^T and G.
///
/// Images are channels-last. Each pass does a range of the work on the calling thread.
namespace trainctl::kernels::winograd {

/// The 6 by 6 values that a tile or a filter is transformed into.
inline constexpr std::int64_t components = 36;
/// Transformed values lie in blocks of this many channels, filled up with zeros.
inline constexpr std::int64_t block = 16;

/// The matmuls take this many tiles at a time, or a divisor of it.
inline constexpr std::int64_t tiles_per_matmul = 12;

constexpr std::int64_t blocks_of(std::int64_t channels) { return (channels + block - 1) / block; }

struct Shape {
  std::int64_t images = 0;
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t padding = 0;

  std::int64_t output_height() const { return height + (2 * padding) - 2; }
  std::int64_t output_width() const { return width + (2 * padding) - 2; }
  std::int64_t tiles_down() const { return (output_height() + 3) / 4; }
  std::int64_t tiles_across() const { return (output_width() + 3) / 4; }
  std::int64_t tiles() const { return images * tiles_down() * tiles_across(); }

  /// Transformed filters lie as [component][block of outputs][input][output in the block]. A row is one of the middle
  /// two.
  std::int64_t filter_rows() const { return blocks_of(outputs) * blocks_of(inputs) * block; }
  /// The extra block keeps the components out of each other's cache sets.
  std::int64_t filter_stride() const { return (filter_rows() + 1) * block; }

  /// How many tiles a thread takes at a time, and the floats that it needs for them.
  std::int64_t tiles_at_once() const;
  std::int64_t scratch_size() const;
};

/// `weights` are [outputs][inputs][3][3]. With `is_reversed` they are [inputs][outputs][3][3], and are turned half
/// round: convolving an output's gradient with those gives the input's.
void transform_filters(const Shape& shape, Range rows, const float* weights, bool is_reversed, float* filters);

struct Convolution {
  Elements input;
  const float* filters;
  const float* bias;  ///< Or null.
  bool relu;
  Elements output;
};

void convolve(const Shape& shape, Range tiles, const Convolution& data, float* scratch);

/// Sets `sums` to those tiles' share of the transformed filters' gradient.
void correlate(const Shape& shape, Range tiles, Elements input, Elements grad, float* sums, float* scratch);

/// Adds `parts` such sums that lie one after another, and takes them back to the weights' gradient.
void restore_filters(const Shape& shape, Range rows, const float* sums, int parts, float* weights);

}  // namespace trainctl::kernels::winograd
