#pragma once

#include "data/image/image_transform.h"

namespace trainctl {

struct DenseAugmentation {
  bool flip = false;
  bool vertical_flip = false;
  double random_scale = 0;
  ColourJitter jitter;
};

}  // namespace trainctl
