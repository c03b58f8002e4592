#include "models/vision/refit.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/upsample_bicubic2d.h>

#include <cmath>

namespace trainctl {
namespace {

/// The positions are a square grid, perhaps after the class token's.
Tensor resampled_positions(const Tensor& stored, std::int64_t positions, bool antialiases) {
  const auto side_of = [](std::int64_t count) {
    return static_cast<std::int64_t>(std::sqrt(static_cast<double>(count)));
  };
  const std::int64_t side = side_of(positions);
  const std::int64_t tokens = positions - (side * side);
  const std::int64_t old_side = side_of(stored.size(1));
  if ((old_side * old_side) + tokens != stored.size(1)) return stored;
  const Tensor grid = stored.slice(1, tokens).unflatten(1, {old_side, old_side}).permute({0, 3, 1, 2});
  const Tensor resized = antialiases ? at::_upsample_bicubic2d_aa(grid, {side, side}, false)
                                     : at::upsample_bicubic2d(grid, {side, side}, false);
  return at::cat({stored.slice(1, 0, tokens), resized.flatten(2).transpose(1, 2)}, 1);
}

/// A grey image then has the effect of the same image in colour.
Tensor refit_to_grey(const Tensor& stored, at::IntArrayRef shape) {
  const bool is_first_convolution = stored.dim() == 4 && shape.size() == 4 && stored.size(1) == 3 && shape[1] == 1;
  return is_first_convolution ? stored.sum(1, true) : stored;
}

}  // namespace

Tensor refit_as_timm(const std::string& name, const Tensor& stored, at::IntArrayRef shape) {
  const bool is_positions = name == "pos_embed" && stored.dim() == 3;
  return is_positions ? resampled_positions(stored, shape[1], true) : refit_to_grey(stored, shape);
}

Tensor refit_as_transformers(const std::string& name, const Tensor& stored, at::IntArrayRef shape) {
  const bool is_positions = name.ends_with("position_embeddings") && stored.dim() == 3;
  return is_positions ? resampled_positions(stored, shape[1], false) : refit_to_grey(stored, shape);
}

}  // namespace trainctl
