#pragma once

#include <cstdint>

namespace trainctl::kernels {

/// Planes of red, green and blue, one after another, with values from 0 to 1. The changes are torchvision's.
struct ColourPlanes {
  float* values;
  std::int64_t size;  ///< Of one plane.
};

void scale_brightness(ColourPlanes image, float factor);
void scale_contrast(ColourPlanes image, float factor);
void scale_saturation(ColourPlanes image, float factor);
/// `hue_factor` is a share of the colour circle, as in torchvision's `adjust_hue`.
void shift_hue(ColourPlanes image, float hue_factor);

/// Leaves the luminance in the first plane.
void make_grey(ColourPlanes image);

/// `out` may be `values`.
void standardise(const float* values, std::int64_t size, float mean, float stddev, float* out);

}  // namespace trainctl::kernels
