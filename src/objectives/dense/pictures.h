#pragma once

#include "core/whole_image.h"
#include "io/images/image.h"

namespace trainctl {

/// The image in 8 bits, to draw on. One of 16 is brightened until its largest value is white.
Image picture_of(const WholeImage& image);

}  // namespace trainctl
