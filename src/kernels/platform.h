#pragma once

#include <string>

namespace trainctl::kernels {

/// That of the headers that trainctl was compiled with.
std::string libtorch_version();

/// `ATEN_CPU_CAPABILITY=avx2` holds LibTorch's loops to AVX2. This makes it hold the tuned loops too.
void obey_cpu_capability();

/// What the tuned loops use on this processor.
std::string instruction_set();

}  // namespace trainctl::kernels
