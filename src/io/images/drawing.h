#pragma once

#include <span>

#include "io/images/bounding_box.h"
#include "io/images/image.h"

namespace trainctl {

/// 0xRRGGBB. Classes with near numbers get colours that are far apart.
std::uint32_t class_colour(std::int64_t label);

/// Tints each pixel of an 8-bit image with the colour of its label, and outlines the regions. The `background` and
/// negative labels are left as they are.
void draw_mask(Image& image, std::span<const std::int64_t> labels, std::optional<std::int64_t> background);

/// Draws each box on an 8-bit image, with a caption such as "name 0.93". A name that is not ASCII shows as the class's
/// number. Better scores are drawn over worse ones.
void draw_detections(Image& image, std::span<const Detection> found, std::span<const std::string> class_names);

}  // namespace trainctl
