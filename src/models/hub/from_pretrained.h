#pragma once

#include "config/fields.h"

namespace trainctl {

Kind from_pretrained_kind();

}  // namespace trainctl
