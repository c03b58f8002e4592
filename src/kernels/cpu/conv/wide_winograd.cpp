#include "kernels/cpu/conv/wide_winograd.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "kernels/cpu/conv/wide_winograd_passes.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::wide_winograd {
namespace {

/// More tiles use each transformed filter more often, but their panel and their products must stay in the caches.
constexpr std::int64_t most_tiles = 128;

Images images_of(const Tensor& tensor) { return {elements(tensor), tensor.size(2), tensor.size(3), tensor.size(1)}; }

Convolution convolution_of(const Tensor& input, const Tensor& output, const Tensor& weight, std::int64_t stride) {
  return {.scheme = stride == 1 ? Scheme::same_size : Scheme::halving,
          .images = input.size(0),
          .input = images_of(input),
          .output = images_of(output),
          .filters = {.values = floats(weight), .input_stride = 9, .output_stride = 9 * weight.size(1)}};
}

/// The size of equal batches of at most `most` tiles.
std::int64_t batch_size(std::int64_t tiles, std::int64_t most) {
  return round_up(ceil_div(tiles, ceil_div(tiles, most)), tile_unit);
}

Range range_from(std::int64_t first, std::int64_t size, std::int64_t end) {
  return {first, std::min(first + size, end)};
}

Tensor panel_memory(Scheme scheme, std::int64_t tiles, std::int64_t channels) {
  return empty_floats({Panel{nullptr, scheme, {0, tiles}}.size(channels)});
}

void for_each_piece(std::int64_t count, c10::function_ref<void(int thread, std::int64_t piece)> work) {
  run_pieces(at::get_num_threads(), count, 1, [&](Part part) { work(part.index, part.begin); });
}

void run_convolution(const Convolution& convolution) {
  const int threads = at::get_num_threads();
  const Scheme scheme = convolution.scheme;
  const std::int64_t units = convolution.output.channels / channel_unit;
  // Where the outputs are too few to go round, threads take different slices of a larger batch.
  const std::int64_t slices = ceil_div(threads, units);
  const std::int64_t slice = batch_size(ceil_div(convolution.tiles(), slices), most_tiles);
  const Tensor memory = panel_memory(scheme, slices * slice, convolution.input.channels);
  const Tensor scratch = empty_floats({threads, scratch_size(scheme, slice)});
  for (std::int64_t first = 0; first < convolution.tiles(); first += slices * slice) {
    const Panel inputs{floats(memory), scheme, range_from(first, slices * slice, convolution.tiles())};
    for_each_piece(inputs.tiles.size(),
                   [&](int /*thread*/, std::int64_t tile) { transform_input(convolution, first + tile, inputs); });
    for_each_piece(ceil_div(inputs.tiles.size(), slice) * units, [&](int thread, std::int64_t piece) {
      const Range tiles = range_from(first + (piece / units * slice), slice, inputs.tiles.end);
      const Range outputs = range_from(piece % units * channel_unit, channel_unit, convolution.output.channels);
      convolve(convolution, inputs, tiles, outputs, floats(scratch) + (thread * scratch.size(1)));
    });
  }
}

}  // namespace

bool suits(const Tensor& input, const Tensor& weight, onednn::ConvGeometry geometry) {
  const std::int64_t inputs = weight.size(1);
  const std::int64_t outputs = weight.size(0);
  if (weight.size(2) != 3 || weight.size(3) != 3 || geometry.stride > 2 || geometry.padding != 1 ||
      inputs % channel_unit != 0 || outputs % channel_unit != 0) {
    return false;
  }
  const std::int64_t height = geometry.output_length(input.size(2), 3);
  const std::int64_t width = geometry.output_length(input.size(3), 3);
  const std::int64_t tiles = ceil_div(height, 4) * ceil_div(width, 4);
  const std::int64_t components = components_of(geometry.stride == 1 ? Scheme::same_size : Scheme::halving);
  // Transforming the filters costs about as much as multiplying this many more tiles would.
  constexpr std::int64_t tiles_for_filters = 8;
  const bool saves_work =
      components * ((input.size(0) * tiles) + tiles_for_filters) < 9 * input.size(0) * height * width;
  const std::int64_t least_pairs = geometry.stride == 1 ? 256 * 256 : 64 * 128;
  const std::int64_t gradient_pieces = (inputs / channel_unit) * (outputs / channel_unit);
  return saves_work && inputs * outputs >= least_pairs && gradient_pieces >= at::get_num_threads();
}

Tensor conv_forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry geometry,
                    bool relu) {
  const auto length = [&](int axis) { return geometry.output_length(input.size(axis), 3); };
  Tensor output = empty_of(input.scalar_type(), {input.size(0), weight.size(0), length(2), length(3)}, channels_last);
  Convolution convolution = convolution_of(input, output, weight, geometry.stride);
  convolution.bias = floats(bias);
  convolution.relu = relu;
  run_convolution(convolution);
  return output;
}

Tensor conv_input_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                           onednn::ConvGeometry geometry) {
  Tensor gradient = empty_of(input.scalar_type(), input.sizes(), channels_last);
  run_convolution(
      {.scheme = geometry.stride == 1 ? Scheme::same_size : Scheme::doubling,
       .images = input.size(0),
       .input = images_of(grad),
       .output = images_of(gradient),
       .filters = {
           .values = floats(weight), .input_stride = 9 * weight.size(1), .output_stride = 9, .is_reversed = true}});
  return gradient;
}

Tensor conv_weight_gradient(const Tensor& grad, const Tensor& input, const Tensor& weight,
                            onednn::ConvGeometry geometry) {
  Tensor gradient = empty_floats(weight.sizes());
  const Convolution convolution = convolution_of(input, grad, gradient, geometry.stride);
  const Scheme scheme = convolution.scheme;
  const std::int64_t batch = batch_size(convolution.tiles(), most_tiles);
  const Tensor input_memory = panel_memory(scheme, batch, input.size(1));
  const Tensor grad_memory = panel_memory(scheme, batch, grad.size(1));
  const Tensor scratch = empty_floats({at::get_num_threads(), scratch_size(scheme, 0)});
  const std::int64_t units = input.size(1) / channel_unit;
  for (std::int64_t first = 0; first < convolution.tiles(); first += batch) {
    const Panel inputs{floats(input_memory), scheme, range_from(first, batch, convolution.tiles())};
    const Panel grads{floats(grad_memory), scheme, inputs.tiles};
    for_each_piece(inputs.tiles.size(), [&](int /*thread*/, std::int64_t tile) {
      transform_input(convolution, first + tile, inputs);
      transform_gradient(convolution, first + tile, grads);
    });
    for_each_piece(units * (grad.size(1) / channel_unit), [&](int thread, std::int64_t piece) {
      const Range input_channels = range_from(piece % units * channel_unit, channel_unit, input.size(1));
      const Range outputs = range_from(piece / units * channel_unit, channel_unit, grad.size(1));
      correlate(convolution, inputs, grads, input_channels, outputs, floats(scratch) + (thread * scratch.size(1)));
    });
  }
  return gradient;
}

}  // namespace trainctl::kernels::wide_winograd
