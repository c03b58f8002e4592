#include "draft/time_estimate.h"

#include <cmath>

#include "base/machine.h"
#include "base/text.h"
#include "kernels/platform.h"

namespace trainctl {

double flops_of_one_core() { return kernels::instruction_set() == "AVX-512" ? 130e9 : 65e9; }

double speedup_of_all_cores() {
  return std::pow(usable_cores(), 0.85);  // Small products do not fill many.
}

std::string rough_duration(double seconds) {
  if (seconds < 45) return "under a minute";
  return "about " + (seconds < 5400 ? counted(std::llround(seconds / 60), "minute")
                                    : counted(std::llround(seconds / 3600), "hour"));
}

std::string duration_here(double seconds) {
  return cat(rough_duration(seconds), " on this machine's ", counted(usable_cores(), "core"));
}

}  // namespace trainctl
