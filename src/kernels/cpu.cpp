#include "kernels/cpu.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/machine.h"

namespace trainctl::kernels {
namespace {

/// glibc hands large blocks back to the system, and the next step then pays a page fault for every 4 KiB of them.
void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

}  // namespace

int configure_cpu(std::optional<std::int64_t> num_threads, bool deterministic) {
  keep_freed_memory();
  const bool is_set_outside = std::getenv("OMP_NUM_THREADS") != nullptr;
  const auto threads = static_cast<int>(num_threads.value_or(is_set_outside ? at::get_num_threads() : usable_cores()));
  at::set_num_threads(threads);
  // Optimizer moments decay into denormals, on which some processors are a hundred times slower.
  run_parts(threads, threads, [](Part /*part*/) { at::Context::setFlushDenormal(true); });
  at::globalContext().setDeterministicAlgorithms(deterministic, false);
  at::globalContext().setDeterministicMkldnn(deterministic);
  return threads;
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int parts_for(std::int64_t floats) {
  constexpr std::int64_t floats_worth_a_thread = 1 << 14;
  return static_cast<int>(std::clamp<std::int64_t>(floats / floats_worth_a_thread, 1, at::get_num_threads()));
}

void run_parts(int parts, std::int64_t size, c10::function_ref<void(Part)> work) {
  at::parallel_for(0, parts, 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t part = first; part < last; ++part) {
      work({static_cast<int>(part), size * part / parts, size * (part + 1) / parts});
    }
  });
}

Tensor empty_floats(at::IntArrayRef shape, at::MemoryFormat format) {
  return at::detail::empty_cpu(shape, at::kFloat, false, format);
}

}  // namespace trainctl::kernels
