#pragma once

#include <string>

namespace trainctl::kernels {

/// That of the headers that trainctl was compiled with.
std::string libtorch_version();

/// What the tuned loops use on this processor.
std::string instruction_set();

}  // namespace trainctl::kernels
