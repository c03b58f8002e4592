#pragma once

#include "config/fields.h"

namespace trainctl::callbacks {

// Callbacks whose keys no other file reads.
Kind command();
Kind grad_monitor();
Kind loss_monitor();
Kind lr_monitor();
Kind memory_monitor();
Kind mlperf();
Kind speed_monitor();
Kind step_limit();
Kind threshold_stopper();
Kind timer();

}  // namespace trainctl::callbacks
