#include "kernels/cpu/conv/winograd.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "kernels/cpu/conv/winograd_passes.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::winograd {
namespace {

Shape shape_of(const Tensor& input, std::int64_t outputs, std::int64_t padding) {
  return {.images = input.size(0),
          .height = input.size(2),
          .width = input.size(3),
          .inputs = input.size(1),
          .outputs = outputs,
          .padding = padding};
}

std::int64_t filters_size(const Shape& shape) { return components * shape.filter_stride(); }

Tensor run_convolution(const Tensor& input, const Shape& shape, const Tensor& weight, bool is_reversed,
                       const Tensor& bias, bool relu) {
  const Tensor filters = empty_floats({filters_size(shape)});
  run_parts(parts_for(filters.numel()), shape.filter_rows(), [&](Part part) {
    transform_filters(shape, {part.begin, part.end}, floats(weight), is_reversed, floats(filters));
  });

  Tensor output =
      empty_of(input.scalar_type(), {shape.images, shape.outputs, shape.output_height(), shape.output_width()},
               at::MemoryFormat::ChannelsLast);
  const Convolution data{.input = elements(input),
                         .filters = floats(filters),
                         .bias = floats(bias),
                         .relu = relu,
                         .output = elements(output)};
  const Tensor scratch = empty_floats({at::get_num_threads(), shape.scratch_size()});
  // Equal pieces, each a multiple of `tiles_per_matmul`, of which each thread gets as many.
  const int threads = at::get_num_threads();
  const std::int64_t pieces = round_up(ceil_div(shape.tiles(), shape.tiles_at_once()), threads);
  run_pieces(threads, shape.tiles(), round_up(ceil_div(shape.tiles(), pieces), tiles_per_matmul), [&](Part part) {
    convolve(shape, {part.begin, part.end}, data, floats(scratch) + (part.index * scratch.size(1)));
  });
  return output;
}

}  // namespace

bool suits(const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry) {
  if (weight.size(2) != 3 || weight.size(3) != 3 || geometry.stride != 1 || geometry.padding > 2 ||
      input.numel() == 0) {
    return false;
  }
  const Shape shape = shape_of(input, weight.size(0), geometry.padding);
  const std::int64_t threads = at::get_num_threads();
  // Half of the work must be for real pixels and channels, and each thread's tiles must repay transforming the filters.
  const std::int64_t wanted = shape.output_height() * shape.output_width() * shape.inputs * shape.outputs;
  const std::int64_t done = 16 * shape.tiles_down() * shape.tiles_across() * shape.filter_rows() * block;
  const std::int64_t least_tiles = std::max<std::int64_t>(16, std::min(shape.inputs, shape.outputs) / 12);
  constexpr std::int64_t most_sums = 1 << 26;  // Each thread has its own for the filters' gradient.
  return 2 * wanted > done && shape.tiles() >= threads * least_tiles && threads * filters_size(shape) <= most_sums;
}

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
                    bool relu) {
  return run_convolution(input, shape_of(input, weight.size(0), geometry.padding), weight, false, bias, relu);
}

Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                           onednn::ConvGeometry geometry) {
  return run_convolution(grad, shape_of(grad, input.size(1), 2 - geometry.padding), weight, true, {}, false);
}

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                            onednn::ConvGeometry geometry) {
  const Shape shape = shape_of(input, weight.size(0), geometry.padding);
  const int parts = at::get_num_threads();
  const Tensor sums = empty_floats({parts, filters_size(shape)});
  const Tensor scratch = empty_floats({parts, shape.scratch_size()});
  run_parts(parts, shape.tiles(), [&](Part part) {
    correlate(shape, {part.begin, part.end}, elements(input), elements(grad),
              floats(sums) + (part.index * sums.size(1)), floats(scratch) + (part.index * scratch.size(1)));
  });
  Tensor gradient = empty_floats(weight.sizes());
  run_parts(parts_for(sums.numel()), shape.filter_rows(),
            [&](Part part) { restore_filters(shape, {part.begin, part.end}, floats(sums), parts, floats(gradient)); });
  return gradient;
}

}  // namespace trainctl::kernels::winograd
