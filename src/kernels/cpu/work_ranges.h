#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <span>

namespace trainctl::kernels {

/// Thread t does the pieces from `borders[t]` up to `borders[t + 1]`, and then steals from the ends of the others'
/// ranges.
void run_ranges(std::span<const std::int64_t> borders, c10::function_ref<void(int thread, std::int64_t piece)> work);

}  // namespace trainctl::kernels
