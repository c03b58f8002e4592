#pragma once

#include "data/image/image_transform.h"

namespace trainctl {

struct DenseAugmentation {
  ImageAugmentation image;  ///< Without a random crop.
  bool vertical_flip = false;
  double random_scale = 0;
};

}  // namespace trainctl
