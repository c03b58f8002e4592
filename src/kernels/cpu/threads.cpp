#include "kernels/cpu/threads.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/machine.h"
#include "core/autocast.h"
#include "kernels/cpu/allocator.h"
#include "kernels/cpu/work_ranges.h"

namespace trainctl::kernels {

int configure_cpu(std::optional<std::int64_t> num_threads, bool deterministic) {
  reuse_freed_memory();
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

bool is_tunable(const Tensor& tensor) {
  if (!tensor.is_cpu() || (tensor.scalar_type() != at::kFloat && tensor.scalar_type() != at::kBFloat16)) return false;
  const at::ScalarType lower = Autocast::type_on(at::kCPU);
  return lower == at::kFloat || (lower == at::kBFloat16 && !Autocast::has_lists);
}

at::ScalarType matmul_type(const Tensor& input) {
  return Autocast::type_on(at::kCPU) == at::kBFloat16 ? at::kBFloat16 : input.scalar_type();
}

bool is_tunable(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return is_tunable(input) && input.numel() > 0 && is_tunable_float(weight) && weight.numel() > 0 &&
         (!bias.defined() || (is_tunable_float(bias) && bias.is_contiguous())) &&
         matmul_type(input) == Autocast::type_on(at::kCPU);
}

int parts_for(std::int64_t floats) {
  return static_cast<int>(std::clamp<std::int64_t>(floats / floats_worth_a_thread, 1, at::get_num_threads()));
}

void run_parts(int parts, std::int64_t size, c10::function_ref<void(Part)> work) {
  at::parallel_for(0, parts, 1, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t part = first; part < last; ++part) {
      work({static_cast<int>(part), size * part / parts, size * (part + 1) / parts});
    }
  });
}

void run_ranges(std::span<const std::int64_t> borders, c10::function_ref<void(int, std::int64_t)> work) {
  struct alignas(2 * floats_in_a_line * sizeof(float)) Counters {
    std::atomic<std::int64_t> taken = 0;
    std::atomic<std::int64_t> stolen = 0;
  };
  std::vector<Counters> all(borders.size() - 1);
  const auto threads = static_cast<int>(all.size());
  run_parts(threads, threads, [&](Part thread) {
    for (int distance = 0; distance < threads; ++distance) {
      const auto owner = static_cast<std::size_t>((thread.index + distance) % threads);
      Counters& counters = all[owner];
      const std::int64_t count = borders[owner + 1] - borders[owner];
      for (std::int64_t next = borders[owner]; counters.taken++ < count;) {
        work(thread.index, distance == 0 ? next++ : borders[owner + 1] - ++counters.stolen);
      }
    }
  });
}

void run_pieces(int threads, std::int64_t size, std::int64_t grain, c10::function_ref<void(Part)> work) {
  c10::SmallVector<std::int64_t, 17> borders;
  for (int thread = 0; thread <= threads; ++thread) borders.push_back(ceil_div(size, grain) * thread / threads);
  run_ranges(borders, [&](int thread, std::int64_t piece) {
    work({thread, piece * grain, std::min(size, (piece + 1) * grain)});
  });
}

Tensor sum_over_parts(int parts, std::int64_t size, std::int64_t count, c10::function_ref<void(Part, float*)> work) {
  const std::int64_t stride = round_up(count, floats_in_a_line);
  Tensor totals = empty_floats({count});
  const Tensor others = empty_floats({parts - 1, stride});
  run_parts(parts, size, [&](Part part) {
    float* sums = part.index == 0 ? floats(totals) : floats(others) + ((part.index - 1) * stride);
    std::fill_n(sums, count, 0.0F);
    work(part, sums);
  });
  run_parts(parts_for(others.numel()), count, [&](Part part) {
    for (int other = 0; other + 1 < parts; ++other) {
      std::transform(floats(totals) + part.begin, floats(totals) + part.end,
                     floats(others) + (other * stride) + part.begin, floats(totals) + part.begin, std::plus());
    }
  });
  return totals;
}

}  // namespace trainctl::kernels
