#include "kernels/cpu/image/colour.h"

#include <algorithm>

#include "kernels/cpu/vectorized.h"

namespace trainctl::kernels {

namespace {

float unit(float value) { return std::min(std::max(value, 0.0F), 1.0F); }

float luminance(const ColourPlanes& image, std::int64_t i) {
  return (0.299F * image.values[i]) + (0.587F * image.values[image.size + i]) +
         (0.114F * image.values[(2 * image.size) + i]);
}

/// A colour's value `sixths` around the circle from where it starts to fall.
float on_circle(float sixths, float highest, float chroma) {
  sixths -= sixths >= 12 ? 12 : 0;
  sixths -= sixths >= 6 ? 6 : 0;
  return highest - (chroma * unit(std::min(sixths, 4 - sixths)));
}

}  // namespace

TRAINCTL_VECTORIZED void scale_brightness(ColourPlanes image, float factor) {
  for (std::int64_t i = 0; i < 3 * image.size; ++i) image.values[i] = unit(factor * image.values[i]);
}

TRAINCTL_VECTORIZED void scale_contrast(ColourPlanes image, float factor) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::int64_t i = 0; i < image.size; ++i) sum += luminance(image, i);
  const float rest = (1 - factor) * static_cast<float>(sum / static_cast<double>(image.size));
  for (std::int64_t i = 0; i < 3 * image.size; ++i) image.values[i] = unit((factor * image.values[i]) + rest);
}

TRAINCTL_VECTORIZED void scale_saturation(ColourPlanes image, float factor) {
#pragma omp simd
  for (std::int64_t i = 0; i < image.size; ++i) {
    const float rest = (1 - factor) * luminance(image, i);
    for (std::int64_t colour = 0; colour < 3; ++colour) {
      image.values[(colour * image.size) + i] = unit((factor * image.values[(colour * image.size) + i]) + rest);
    }
  }
}

TRAINCTL_VECTORIZED void shift_hue(ColourPlanes image, float hue_factor) {
  float* __restrict reds = image.values;
  float* __restrict greens = reds + image.size;
  float* __restrict blues = greens + image.size;
  for (std::int64_t i = 0; i < image.size; ++i) {
    const float red = reds[i];
    const float green = greens[i];
    const float blue = blues[i];
    const float highest = std::max(std::max(red, green), blue);
    const float chroma = highest - std::min(std::min(red, green), blue);
    float scaled = (4 * chroma) + red - green;
    scaled = highest == green ? (2 * chroma) + blue - red : scaled;
    scaled = highest == red ? green - blue : scaled;
    const float hue = (scaled / std::max(chroma, 1e-12F)) + (6 * hue_factor) + 6;
    const float wrapped = hue - (hue >= 6 ? 6.0F : 0.0F);
    reds[i] = on_circle(wrapped + 5, highest, chroma);
    greens[i] = on_circle(wrapped + 3, highest, chroma);
    blues[i] = on_circle(wrapped + 1, highest, chroma);
  }
}

TRAINCTL_VECTORIZED void make_grey(ColourPlanes image) {
#pragma omp simd
  for (std::int64_t i = 0; i < image.size; ++i) image.values[i] = luminance(image, i);
}

TRAINCTL_VECTORIZED void standardise(const float* values, std::int64_t size, float mean, float stddev, float* out) {
  const float scale = 1 / stddev;
#pragma omp simd
  for (std::int64_t i = 0; i < size; ++i) out[i] = (values[i] - mean) * scale;
}

}  // namespace trainctl::kernels
