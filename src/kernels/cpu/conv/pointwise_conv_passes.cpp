#include "kernels/cpu/conv/pointwise_conv_passes.h"

#include <algorithm>

#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/pointwise_conv_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/conv/row_groups_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::pointwise_conv::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// Few enough for the narrow matrix's rows to stay in the first-level cache.
constexpr int64_t pixels_at_once = 48;

template <int Rows, int Width>
HWY_INLINE void correlate_tile(const Matrix& narrow, const Matrix& wide, int64_t row, int64_t column, float* sums,
                               const float*& ahead) {
  Accumulators<Rows, Width> registers;
  const float* numbers = narrow.start + row;
  const float* vectors = wide.start + column;
  // The tiles of one column share the work of fetching as much of the next pixels.
  const int64_t step = ceil_div(lanes * Rows * Width, narrow.columns);
  HWY_UNROLL(2)
  for (int64_t pixel = 0; pixel < wide.rows; ++pixel, numbers += narrow.columns, vectors += wide.columns) {
    __builtin_prefetch(ahead += step, 0, 2);
    registers.add(numbers, 1, vectors, lanes);
  }
  registers.for_each([&](Vector& sum, int64_t i, int64_t j)
                         HWY_ATTR { add_to(sum, sums, ((row + i) * wide.columns) + column + (j * lanes), Whole()); });
}

}  // namespace

HWY_FLATTEN void correlate(const Matrix& narrow, const Matrix& wide, float* sums) {
  for (int64_t first = 0; first < wide.rows; first += pixels_at_once) {
    const int64_t end = std::min(first + pixels_at_once, wide.rows);
    const Matrix left = narrow.rows_of(first, end);
    const Matrix right = wide.rows_of(first, end);
    const float* ahead = wide.rows_of(end, end).start;
    for_columns(wide.columns, [&](auto width, int64_t column) HWY_ATTR {
      for_row_groups(narrow.columns, [&](auto rows, int64_t row) HWY_ATTR {
        correlate_tile<rows, width>(left, right, row, column, sums, ahead);
      });
    });
  }
}

}  // namespace trainctl::kernels::pointwise_conv::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::pointwise_conv {

HWY_EXPORT(correlate);

void correlate(const Matrix& narrow, const Matrix& wide, float* sums) {
  HWY_DYNAMIC_DISPATCH(correlate)(narrow, wide, sums);
}

}  // namespace trainctl::kernels::pointwise_conv
#endif
