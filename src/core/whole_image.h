#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>
#include <string>

namespace trainctl {

/// The image behind a sample that is scored or predicted at the image's own size.
struct WholeImage {
  /// Gives the sample whose corner is at that pixel. What lies outside the image is padding.
  using TileReader = std::function<at::Tensor(std::int64_t slice, std::int64_t top, std::int64_t left)>;

  std::string file;
  std::int64_t width = 0;
  std::int64_t height = 0;
  std::int64_t slices = 1;  ///< More for a volume.
  /// Its size once it is resized. It starts at the sample's top left corner.
  std::int64_t shown_width = 0;
  std::int64_t shown_height = 0;

  // An image may be large, so these read it only when they are called.
  std::function<at::Tensor()> read_mask;  ///< Classes as [slices, height, width]. Empty if they are not known.
  std::function<TileReader()> read_tiles;
};

/// A row of a batch's targets for detection. The corners are in the sample's pixels.
struct BoxRow {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;
  float label = -1;  ///< Negative in the rows that pad a sample's boxes.
  float is_crowd = 0;
  float is_difficult = 0;

  static constexpr std::int64_t length = 7;
};

}  // namespace trainctl
