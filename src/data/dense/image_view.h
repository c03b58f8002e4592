#pragma once

#include "core/batch.h"
#include "data/image/image_transform.h"
#include "io/images/bounding_box.h"
#include "io/images/image.h"

namespace trainctl {

/// Where an image lies in a sample. Its pixels, its mask and its boxes all go through one view, so they stay together.
struct ImageView {
  std::int64_t width = 0;  ///< That the image is resized to.
  std::int64_t height = 0;
  std::int64_t left = 0;  ///< Of its corner in the sample. Negative if it is cropped there.
  std::int64_t top = 0;
  // The sample is flipped last.
  bool is_mirrored = false;
  bool is_upside_down = false;
};

/// The view of evaluation and `predict`. Under `resize: tiles` it is the first tile.
ImageView whole_view(std::int64_t width, std::int64_t height, const DataInfo& info);

/// Writes a sample. Padding is 0, which is the mean colour. With `key` the colours are jittered.
void paint_image(const Image& image, const ImageView& view, const DataInfo& info, const ColourJitter& jitter,
                 std::optional<RandomKey> key, float* out);

/// Each pixel of the sample takes the class under its centre, from int16 of [height, width]. Padding is ignored.
Tensor mask_in_view(const Tensor& classes, const ImageView& view, const DataInfo& info);

/// For an image of this size. The box is not clipped.
BoundingBox box_in_view(const BoundingBox& box, std::int64_t width, std::int64_t height, const ImageView& view,
                        const DataInfo& info);

/// Throws an Error that names `place`.
Image decode_whole(std::string_view bytes, const std::string& place, const DataInfo& info);
/// The same for a file.
Image read_whole_image(const std::string& file, const DataInfo& info);

/// For an image that `whole_view` shows. It has no mask yet.
WholeImage whole_image(const std::string& file, std::int64_t width, std::int64_t height, const DataInfo& info);

/// Uninitialised inputs for so many samples.
Tensor empty_samples(const DataInfo& info, std::int64_t count);

}  // namespace trainctl
