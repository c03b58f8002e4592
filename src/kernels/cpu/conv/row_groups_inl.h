// Cuts a matmul's rows into register tiles that are two vectors wide. It is compiled once for each instruction set,
// hence the odd guard.
#if defined(TRAINCTL_ROW_GROUPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_ROW_GROUPS_INL_H
#undef TRAINCTL_ROW_GROUPS_INL_H
#else
#define TRAINCTL_ROW_GROUPS_INL_H
#endif

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::vectors::HWY_NAMESPACE {

/// Calls `work` with a type for the size of each group, and with its first row. `rows` is a multiple of 4.
HWY_INLINE void for_row_groups(int64_t rows, const auto& work) {
  constexpr int most = has_32_registers ? 12 : 6;
  int64_t row = 0;
  // Groups of the largest size come in twelves, which leaves a multiple of 4.
  const int64_t in_twelves = (rows - (has_32_registers && rows % 12 == 4 && rows > 4 ? 16 : 0)) / 12 * 12;
  for (; row < in_twelves; row += most) work(std::integral_constant<int, most>(), row);
  if constexpr (has_32_registers) {
    for (; row + 8 <= rows; row += 8) work(std::integral_constant<int, 8>(), row);
  }
  for (; row < rows; row += 4) work(std::integral_constant<int, 4>(), row);
}

}  // namespace trainctl::kernels::vectors::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
