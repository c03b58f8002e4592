#include "kernels/platform.h"

#include "kernels/cpu/vector_targets.h"
// It must come after that.
#include <hwy/highway.h>
#include <torch/headeronly/version.h>

#include <cstdlib>

namespace trainctl::kernels {

std::string libtorch_version() { return TORCH_VERSION; }

void obey_cpu_capability() {
  const char* const capability = std::getenv("ATEN_CPU_CAPABILITY");
  if (capability != nullptr && std::string_view(capability) == "avx2") hwy::DisableTargets(HWY_AVX3);
}

std::string instruction_set() {
  const std::int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best == HWY_AVX3 ? "AVX-512" : hwy::TargetName(best);
}

}  // namespace trainctl::kernels
