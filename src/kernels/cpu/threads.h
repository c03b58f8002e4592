#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <optional>

#include "core/batch.h"
#include "kernels/cpu/memory.h"

namespace trainctl::kernels {

/// Prepares the process for training: threads, reuse of freed memory, no denormals. Returns the number of threads.
int configure_cpu(std::optional<std::int64_t> num_threads, bool deterministic);

/// Gives the system back the freed memory that is kept for reuse.
void return_freed_memory();

/// Whether the tuned kernels can take this tensor: float32 or bfloat16 on the CPU. If not, their plain twins do, and so
/// they do under float16 and under a policy's lists, which then choose each operator's type.
bool is_tunable(const Tensor& tensor);
inline bool is_tunable_float(const Tensor& tensor) { return is_tunable(tensor) && tensor.scalar_type() == at::kFloat; }

/// What autocast has a matmul or a convolution of this input computed in.
at::ScalarType matmul_type(const Tensor& input);
/// Whether they can multiply the input with these parameters. `bias` may be undefined.
bool is_tunable(const Tensor& input, const Tensor& weight, const Tensor& bias);

inline constexpr std::int64_t floats_worth_a_thread = 1 << 14;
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

/// Cuts [0, size) into pieces of `grain`. A thread does its own range of them and then steals from the others, so a
/// core that is slower or shared holds nobody up. A Part's index is its thread's, so no result may depend on that.
void run_pieces(int threads, std::int64_t size, std::int64_t grain, c10::function_ref<void(Part)> work);

/// Like `run_parts`, where each part adds to `count` sums of its own that start at 0. Returns their totals.
Tensor sum_over_parts(int parts, std::int64_t size, std::int64_t count,
                      c10::function_ref<void(Part, float* sums)> work);

}  // namespace trainctl::kernels
