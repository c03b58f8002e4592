#pragma once

#include <optional>
#include <span>
#include <vector>

#include "config/codec.h"

namespace trainctl {

/// What a labelling tool showed of an image with an EXIF orientation: the upright image, or the pixels as stored.
enum class DrawnOn : std::uint8_t { upright, stored };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<DrawnOn> = {"upright", "stored"};

/// What is known of one image and of its mask or boxes.
struct OrientationEvidence {
  std::string_view image;
  int orientation = 1;               ///< The image's, as EXIF numbers them.
  bool is_square = false;            ///< Of the image.
  std::optional<DrawnOn> size_fits;  ///< `upright` if the labels' size fits both. Nothing if they state no size.
};

/// For each image, the orientation that turns its labels upright, which is 1 if they are upright already.
///
/// The labels' size tells for an oblong image with a quarter turn. Any other image with an orientation follows
/// `written`, or else those that can tell, if they all agree. Otherwise this throws BadKey for `drawn_on`.
std::vector<int> label_orientations(std::span<const OrientationEvidence> images, std::optional<DrawnOn> written);

}  // namespace trainctl
