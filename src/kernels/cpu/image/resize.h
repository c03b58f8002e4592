#pragma once

#include "core/data_info.h"
#include "io/images/image.h"

namespace trainctl::kernels {

/// Along one side: output i stands for the pixels from `start + i * step` on, and draws only on those in [low, high).
struct ResizeAxis {
  double start = 0;
  double step = 1;
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t count = 0;
};

/// How far the filter reaches to each side, in pixels of the coarser of the two images.
double filter_support(Interpolation interpolation);

/// Resizing with Pillow's antialiased filters. It writes three planes of values from 0 to 1. Filters that
/// overshoot round as Pillow does, and with `always_rounds` so do the others.
void resize_image(const Image& image, const ResizeAxis& across, const ResizeAxis& down, Interpolation interpolation,
                  bool mirrored, float* planes, bool always_rounds = false);

}  // namespace trainctl::kernels
