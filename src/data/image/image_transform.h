#pragma once

#include <string_view>

#include "base/random.h"
#include "core/data_info.h"
#include "kernels/cpu/image/colour.h"

namespace trainctl {

struct ColourJitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
};

struct ImageAugmentation {
  /// The least share of the area that a random crop keeps. Without it, the centre is cropped.
  std::optional<double> random_crop;
  bool flip = false;
  ColourJitter jitter;

  bool changes_images() const {
    return random_crop || flip || jitter.brightness + jitter.contrast + jitter.saturation + jitter.hue > 0;
  }
};

/// Jitters the colours if there is a `key`, and writes the standardised channels. `out` may be the planes' own memory.
void write_channels(kernels::ColourPlanes planes, const DataInfo& info, const ColourJitter& amounts,
                    std::optional<RandomKey> key, float* out);

/// Decodes an image into one sample, as `info` describes it. With `key` it is augmented. Throws BadImage.
void transform_image(std::string_view bytes, const DataInfo& info, const ImageAugmentation& augmentation,
                     std::optional<RandomKey> key, float* out);

}  // namespace trainctl
