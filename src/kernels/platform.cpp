#include "kernels/platform.h"

#include "kernels/cpu/vector_targets.h"
// It must come after that.
#include <hwy/highway.h>
#include <torch/headeronly/version.h>

namespace trainctl::kernels {

std::string libtorch_version() { return TORCH_VERSION; }

std::string instruction_set() {
  const std::int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}

}  // namespace trainctl::kernels
