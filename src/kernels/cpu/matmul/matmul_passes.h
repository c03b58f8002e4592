#pragma once

#include "kernels/cpu/matmul/matmul.h"

/// The loops of a matrix product, each for one thread.
namespace trainctl::kernels::matmul_passes {

/// A multiple of every instruction set's panel.
inline constexpr std::int64_t column_unit = 64;
/// So many rows of a transposed left operand are packed at a time.
inline constexpr std::int64_t chunk_rows = 48;

/// Part of a result.
struct Block {
  const Matmul* matmul = nullptr;
  Range rows;
  Range columns;
};

/// A thread's aligned memory for `multiply_block`. The floats in it must number at least `floats_for` the block.
struct Workspace {
  float* memory = nullptr;
  /// It holds the panels of this block's columns, whose depth is one group.
  bool is_packed = false;
  /// The block that is likely to come next. Its right operand is fetched meanwhile.
  const Block* next = nullptr;

  static std::int64_t floats_for(const Block& block) {
    const std::int64_t depth = block.matmul->group_depth();
    const std::int64_t width = round_up(block.columns.size(), column_unit);
    return ((depth + block.matmul->low_rank.rank + 2) * width) + ((depth + 2) * chunk_rows);
  }
};

void multiply_block(const Block& block, const Workspace& workspace);

/// For at most `few_rows`, which must be dense if the right operand is transposed. It needs the same memory.
void multiply_few_rows(const Matmul& matmul, Range columns, float* scratch);

/// Writes part of a stored row of float16, bfloat16 or nf4. The part starts at a multiple of the unit.
void widen_row(const StoredMatrix& matrix, std::int64_t row, Range columns, Elements to);

}  // namespace trainctl::kernels::matmul_passes
