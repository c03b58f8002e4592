#pragma once

#include "config/fields.h"

namespace trainctl {

// Composer's data for segmentation and detection.

Kind ade20k_kind();
Kind wds_ade20k_kind();
Kind brats_kind();
Kind coco_kind();

}  // namespace trainctl
