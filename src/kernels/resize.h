#pragma once

#include "io/image.h"

namespace trainctl::kernels {

/// Along one side: output i stands for the pixels from `start + i * step` on, and draws only on those in [low, high).
struct ResizeAxis {
  double start = 0;
  double step = 1;
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t count = 0;
};

/// Bilinear resizing with antialiasing, as Pillow and torchvision do it. It writes three planes of values from 0 to 1.
void resize_image(const Image& image, const ResizeAxis& across, const ResizeAxis& down, bool mirrored, float* planes);

}  // namespace trainctl::kernels
