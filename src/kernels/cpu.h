#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <optional>

#include "core/batch.h"
#include "kernels/vectorized.h"

namespace trainctl::kernels {

/// Prepares the process for training: threads, reuse of freed memory, no denormals. Returns the number of threads.
int configure_cpu(std::optional<std::int64_t> num_threads, bool deterministic);

/// Gives the system back the freed memory that is kept for reuse.
void return_freed_memory();

/// Whether the tuned kernels can take this tensor. If not, their plain twins do, and so they do under autocast, whose
/// lists then choose each operator's type.
inline bool is_tunable(const Tensor& tensor) {
  return tensor.is_cpu() && tensor.scalar_type() == at::kFloat &&
         c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU);
}

/// How many threads are worth waking for a pass over this many floats.
int parts_for(std::int64_t floats);

struct Part {
  int index;
  std::int64_t begin;
  std::int64_t end;
};

/// Cuts [0, size) into `parts` equal ranges and runs them side by side. The cuts depend on nothing else, so sums repeat
/// exactly.
void run_parts(int parts, std::int64_t size, c10::function_ref<void(Part)> work);

/// Uninitialised float32 memory, without a trip through the dispatcher.
Tensor empty_floats(at::IntArrayRef shape, at::MemoryFormat format = at::MemoryFormat::Contiguous);

inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }

}  // namespace trainctl::kernels
