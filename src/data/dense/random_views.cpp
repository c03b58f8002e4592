#include "data/dense/random_views.h"

#include <cmath>

namespace trainctl {

namespace {

/// As in nnU-Net, a third of the tiles of a large image show some foreground, however rare that is.
void move_to_foreground(ImageView& view, const Tensor& classes, const DataInfo& info, RandomKey key) {
  constexpr std::int64_t most_tries = 20'000;
  const std::optional<std::int64_t> background = info.target.noted_number("background");
  if (!background || key.with("odds").below(0, 3) != 0) return;
  const auto labels = classes.accessor<std::int16_t, 2>();
  for (std::int64_t attempt = 0; attempt < most_tries; ++attempt) {
    const std::int64_t row = key.below(2 * attempt, labels.size(0));
    const std::int64_t column = key.below((2 * attempt) + 1, labels.size(1));
    if (labels[row][column] < 0 || labels[row][column] == *background) continue;
    const auto start_around = [&](std::int64_t pixel, std::int64_t resized, std::int64_t side, std::int64_t axis) {
      const std::int64_t start = key.with("place").below(axis, side) - (pixel * resized / classes.size(axis));
      return std::clamp(start, std::min<std::int64_t>(side - resized, 0), std::max<std::int64_t>(side - resized, 0));
    };
    view.top = start_around(row, view.height, info.input_shape[1], 0);
    view.left = start_around(column, view.width, info.input_shape[2], 1);
    return;
  }
}

}  // namespace

std::int64_t random_start(std::int64_t length, std::int64_t side, RandomKey key) {
  const std::int64_t shift = key.below(0, std::abs(side - length) + 1);
  return length > side ? -shift : shift;
}

ImageView augmented_view(std::int64_t width, std::int64_t height, const Tensor& classes, const DataInfo& info,
                         const DenseAugmentation& augmentation, RandomKey key) {
  ImageView view = whole_view(width, height, info);
  const bool is_tiled = info.resize == ImageResize::tiles;
  if (augmentation.random_scale > 0 || is_tiled) {
    const double factor = std::pow(1 + augmentation.random_scale, (2 * key.with("scale").uniform(0)) - 1);
    for (std::int64_t* length : {&view.width, &view.height}) {
      *length = std::max<std::int64_t>(std::llround(factor * static_cast<double>(*length)), 1);
    }
    view.left = random_start(view.width, info.input_shape[2], key.with("left"));
    view.top = random_start(view.height, info.input_shape[1], key.with("top"));
  }
  if (is_tiled && classes.defined()) move_to_foreground(view, classes, info, key.with("foreground"));
  view.is_mirrored = augmentation.flip && key.with("flip").below(0, 2) == 1;
  view.is_upside_down = augmentation.vertical_flip && key.with("flip").below(1, 2) == 1;
  return view;
}

}  // namespace trainctl
