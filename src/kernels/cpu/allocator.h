#pragma once

namespace trainctl::kernels {

/// From now on, memory that tensors free is kept and fits the next ones.
void reuse_freed_memory();

}  // namespace trainctl::kernels
