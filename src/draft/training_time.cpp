#include "draft/training_time.h"

#include <cmath>

#include "base/machine.h"
#include "base/text.h"
#include "kernels/platform.h"

namespace trainctl {

namespace {

/// Small products do not fill many.
double effective_cores() { return std::pow(usable_cores(), 0.85); }

}  // namespace

double seconds_for_flops(double flops) {
  return flops / (kernels::instruction_set() == "AVX-512" ? 130e9 : 65e9) / effective_cores();
}

double seconds_for_updates(double updates) { return updates / 4e8 / effective_cores(); }

std::string rough_duration(double seconds) {
  if (seconds < 45) return "under a minute";
  return "about " + (seconds < 5400 ? counted(std::llround(seconds / 60), "minute")
                                    : counted(std::llround(seconds / 3600), "hour"));
}

std::string duration_on_this_machine(double seconds) {
  return cat(rough_duration(seconds), " on this machine's ", counted(usable_cores(), "core"));
}

}  // namespace trainctl
