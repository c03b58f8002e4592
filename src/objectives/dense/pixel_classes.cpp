#include "objectives/dense/pixel_classes.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/logaddexp.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include "core/autocast.h"
#include "core/device.h"
#include "core/model.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

namespace {

/// Along one side: where a tile starts, and the pixels that it decides.
struct TileSpan {
  std::int64_t start = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

std::vector<TileSpan> tile_spans(std::int64_t length, std::int64_t side) {
  const std::int64_t rest = std::max<std::int64_t>(length - side, 0);
  const std::int64_t longest_step = std::max<std::int64_t>(3 * side / 4, 1);
  const std::int64_t steps = (rest + longest_step - 1) / longest_step;
  std::vector<TileSpan> spans = {{.end = length}};
  for (std::int64_t step = 1; step <= steps; ++step) {
    const std::int64_t start = step * rest / steps;
    spans.back().end = (spans.back().start + side + start) / 2;
    spans.push_back({.start = start, .begin = spans.back().end, .end = length});
  }
  return spans;
}

struct Tile {
  std::int64_t slice = 0;
  TileSpan rows;
  TileSpan columns;

  Tensor part_of(const Tensor& whole) const {
    return whole[slice].slice(0, rows.begin, rows.end).slice(1, columns.begin, columns.end);
  }
  Tensor deciding(const Tensor& logits) const {
    return logits.narrow(1, rows.begin - rows.start, rows.end - rows.begin)
        .narrow(2, columns.begin - columns.start, columns.end - columns.begin);
  }
};

}  // namespace

Tensor class_logits(const Tensor& output) {
  if (output.dim() == 4 && output.size(1) > 1) return output;
  return at::constant_pad_nd(output.dim() == 3 ? output.unsqueeze(1) : output, {0, 0, 0, 0, 1, 0});
}

PixelClasses classify_pixels(const Tensor& logits, std::int64_t height, std::int64_t width, const Tensor& mask) {
  // All classes of a large image at once may not fit in memory.
  constexpr std::int64_t most_floats = 1 << 25;
  const std::int64_t at_a_time = std::max<std::int64_t>(most_floats / (height * width), 1);
  const Tensor truth = mask.defined() ? to_device_of(mask.reshape({height, width}), logits).to(at::kLong) : Tensor();
  Tensor best;
  Tensor classes;
  Tensor log_sum;
  double true_logits = 0;
  for (std::int64_t first = 0; first < logits.size(0); first += at_a_time) {
    const Tensor part =
        upsampled(logits.slice(0, first, first + at_a_time).unsqueeze(0), height, width, UpsamplingMode::bilinear)[0];
    const auto [own_best, own_classes] = part.max(0);
    classes = first == 0 ? own_classes : at::where(own_best.gt(best), own_classes.add(first), classes);
    best = first == 0 ? own_best : best.maximum(own_best);
    if (!truth.defined()) continue;
    log_sum = first == 0 ? part.logsumexp(0) : at::logaddexp(log_sum, part.logsumexp(0));
    const Tensor place = truth.sub(first);
    const Tensor inside = place.clamp(0, part.size(0) - 1);
    true_logits += part.gather(0, inside.unsqueeze(0))[0].mul(inside.eq(place)).sum(at::kDouble).item<double>();
  }
  PixelClasses found{classes.to(at::kShort).cpu().unsqueeze(0)};
  if (truth.defined()) found.loss = log_sum.mul(truth.ge(0)).sum(at::kDouble).item<double>() - true_logits;
  return found;
}

PixelClasses classify_in_tiles(const Model& model, const WholeImage& image, at::IntArrayRef tile,
                               const Context& context) {
  std::vector<Tile> tiles;
  for (std::int64_t slice = 0; slice < image.slices; ++slice) {
    for (const TileSpan& rows : tile_spans(image.height, tile[0])) {
      for (const TileSpan& columns : tile_spans(image.width, tile[1])) tiles.push_back({slice, rows, columns});
    }
  }
  const std::int64_t pixels_at_a_time = model.device.is_cpu() ? 1 << 18 : 1 << 21;
  const auto at_a_time = static_cast<std::size_t>(std::max<std::int64_t>(pixels_at_a_time / (tile[0] * tile[1]), 1));
  const WholeImage::TileReader read_tile = image.read_tiles();
  const Tensor mask = image.read_mask ? image.read_mask() : Tensor();
  PixelClasses found{at::empty({image.slices, image.height, image.width}, at::kShort)};
  for (std::span rest(tiles); !rest.empty(); rest = rest.subspan(std::min(at_a_time, rest.size()))) {
    const std::span group = rest.first(std::min(at_a_time, rest.size()));
    std::vector<Tensor> samples;
    for (const Tile& one : group) samples.push_back(read_tile(one.slice, one.rows.start, one.columns.start));
    const Tensor logits = class_logits(widened(model.run(*model.root, {at::stack(samples)}, context)[0]));
    for (std::int64_t index = 0; const Tile& one : group) {
      const Tensor own = one.deciding(logits[index++]);
      const PixelClasses part =
          classify_pixels(own, own.size(1), own.size(2), mask.defined() ? one.part_of(mask) : Tensor());
      one.part_of(found.classes).copy_(part.classes[0]);
      found.loss += part.loss;
    }
  }
  return found;
}

}  // namespace trainctl
