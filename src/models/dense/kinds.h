#pragma once

#include "config/fields.h"

namespace trainctl {

Kind unet_kind();
Kind deeplabv3_kind();
Kind fpn_detector_kind();
Kind ssd_kind();

}  // namespace trainctl
