#pragma once

#include "core/batch.h"

namespace trainctl {

struct Context;
struct Model;

/// What a segmenter says of an image, at the image's own size.
struct PixelClasses {
  Tensor classes;   ///< Of int16, on the host: [slices, height, width].
  double loss = 0;  ///< The sum of the cross-entropy, if the mask is known.
};

/// A single score is the second of two classes'.
Tensor class_logits(const Tensor& output);

/// From one sample's logits of [classes, height, width], which are enlarged bilinearly. `mask` may be undefined.
PixelClasses classify_pixels(const Tensor& logits, std::int64_t height, std::int64_t width, const Tensor& mask);

/// Runs the model on tiles that overlap by at least a quarter. Each pixel takes the tile whose middle is nearest, as in
/// the overlap-tile strategy of Ronneberger and others (2015), so that no pixel is judged at a tile's edge.
PixelClasses classify_in_tiles(const Model& model, const WholeImage& image, at::IntArrayRef tile,
                               const Context& context);

}  // namespace trainctl
