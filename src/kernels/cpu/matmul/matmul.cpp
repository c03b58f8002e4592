#include "kernels/cpu/matmul/matmul.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
#include "kernels/cpu/work_ranges.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

// A tile of the result stays in registers. Its columns of the right operand are first packed into a dense panel.
constexpr int tile_rows = 6;
constexpr int tile_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = tile_vectors * lanes;
constexpr int64_t depth_at_once = 256;

HWY_FLATTEN void pack_columns(const Matmul& matmul, Range columns, float* panel) {
  const MatrixView right = matmul.right;
  for (int64_t first = columns.begin; first < columns.end; first += lanes, panel += lanes) {
    for_vectors(matmul.depth, [&](int64_t at, auto extent) HWY_ATTR {
      Line<lanes> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        square[i] = load(right.at(0, std::min(first + i, columns.end - 1)), at, extent);
      }
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) hn::Store(square[i], singles, panel + ((at + i) * panel_width));
    });
  }
}

HWY_FLATTEN void pack_rows(const Matmul& matmul, Range columns, float* panel) {
  constexpr int64_t rows_ahead = 8;
  const MatrixView right = matmul.right;
  for (int64_t row = 0; row < matmul.depth; ++row, panel += panel_width) {
    for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
      __builtin_prefetch(right.at(std::min(row + rows_ahead, matmul.depth - 1), columns.begin + at));
      hn::Store(load(right.at(row, columns.begin), at, extent), singles, panel + at);
    });
  }
}

template <int Rows, int Width>
HWY_NOINLINE void multiply_tile(const Matmul& matmul, int64_t first_row, Range columns, Range depths,
                                const float* panel) {
  const int64_t stride = matmul.columns;
  float* const result = matmul.result + (first_row * stride) + columns.begin;
  const Tail last{static_cast<std::size_t>(columns.size() - ((Width - 1) * lanes))};
  const bool is_whole = last.count == lanes;
  const float* const start = depths.begin > 0 ? result : matmul.bias != nullptr ? matmul.bias + columns.begin : nullptr;
  const int64_t start_stride = depths.begin > 0 ? stride : 0;

  Accumulators<Rows, Width> tile;
  if (start != nullptr) {
    tile.for_each([&](Vector& sum, int64_t row, int64_t column) HWY_ATTR {
      const int64_t at = (row * start_stride) + (column * lanes);
      sum = column + 1 < Width || is_whole ? load(start, at, Whole()) : load(start, at, last);
    });
  }
  if (depths.begin == 0) {
    tile.for_each([&](Vector& /*sum*/, int64_t row, int64_t column)
                      HWY_ATTR { __builtin_prefetch(result + (row * stride) + (column * lanes), 1); });
  }
  const MatrixView left = matmul.left;
  const float* numbers = left.at(first_row, depths.begin);
  panel += depths.begin * panel_width;
  HWY_UNROLL(2)
  for (int64_t i = depths.size(); i > 0; --i, numbers += left.column_stride, panel += panel_width) {
    tile.add(numbers, left.row_stride, panel, lanes);
  }
  const Vector floor = all(matmul.relu && depths.end == matmul.depth ? 0 : -HUGE_VALF);
  tile.for_each([&](Vector& sum, int64_t row, int64_t column) HWY_ATTR {
    const int64_t at = (row * stride) + (column * lanes);
    const Vector value = at_least(floor, sum);
    column + 1 < Width || is_whole ? store(value, result, at, Whole()) : store(value, result, at, last);
  });
}

template <int Width>
HWY_INLINE void multiply_panel(const Matmul& matmul, Range rows, Range columns, const float* panel) {
  if constexpr (Width > 1) {
    if (columns.size() <= (Width - 1) * lanes) return multiply_panel<Width - 1>(matmul, rows, columns, panel);
  }
  const int64_t step = ceil_div(matmul.depth, ceil_div(matmul.depth, depth_at_once));
  for (int64_t first = 0; first < matmul.depth; first += step) {
    const Range depths{first, std::min(first + step, matmul.depth)};
    int64_t row = rows.begin;
    // Two tiles of 4 rows keep the processor busier than one of 6 and one of 2.
    for (; row + tile_rows <= rows.end && row + 8 != rows.end; row += tile_rows) {
      multiply_tile<tile_rows, Width>(matmul, row, columns, depths, panel);
    }
    for (; row + 4 <= rows.end; row += 4) multiply_tile<4, Width>(matmul, row, columns, depths, panel);
    for (; row < rows.end; ++row) multiply_tile<1, Width>(matmul, row, columns, depths, panel);
  }
}

void multiply_block(const Matmul& matmul, Range rows, Range columns, float* panels, bool are_packed) {
  for (int64_t first = columns.begin; first < columns.end; first += panel_width) {
    const Range own{first, std::min(first + panel_width, columns.end)};
    if (!are_packed) (matmul.right.column_stride == 1 ? pack_rows : pack_columns)(matmul, own, panels);
    multiply_panel<tile_vectors>(matmul, rows, own, panels);
    panels += panel_width * round_up(matmul.depth, floats_in_a_line);
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(multiply_block);

constexpr std::int64_t block_rows = 48;
constexpr std::int64_t block_columns = 64;

struct Block {
  const Matmul* matmul;
  Range rows;
  Range columns;
};

/// A thread's share. A tall matmul is cut by rows, as the passes before and after it are, so that a thread finds
/// its rows in its own cache. A wide one is cut by columns, so that no two threads copy the same panel.
void add_blocks(const Matmul& matmul, int thread, int threads, std::vector<Block>& blocks) {
  const auto share = [&](std::int64_t size, std::int64_t unit) {
    const auto border = [&](int index) { return std::min(size, ceil_div(size, unit) * index / threads * unit); };
    return Range{border(thread), border(thread + 1)};
  };
  const bool is_tall = matmul.rows >= std::min<std::int64_t>(matmul.columns, 2 * block_rows * threads);
  const Range rows = is_tall ? share(matmul.rows, 4) : Range{0, matmul.rows};
  const Range columns = is_tall ? Range{0, matmul.columns} : share(matmul.columns, 16);
  for (std::int64_t column = columns.begin; column < columns.end; column += block_columns) {
    for (std::int64_t row = rows.begin; row < rows.end; row += block_rows) {
      blocks.push_back({&matmul,
                        {row, std::min(row + block_rows, rows.end)},
                        {column, std::min(column + block_columns, columns.end)}});
    }
  }
}

}  // namespace

void multiply_small(std::span<const Matmul> matmuls) {
  std::int64_t multiplications = 0;
  std::int64_t depth = 0;
  for (const Matmul& matmul : matmuls) {
    multiplications += matmul.rows * matmul.depth * matmul.columns;
    depth = std::max(depth, round_up(matmul.depth, floats_in_a_line));
  }
  const int threads = parts_for(multiplications / 8);
  std::vector<Block> blocks;
  std::vector<std::int64_t> borders = {0};
  for (int thread = 0; thread < threads; ++thread) {
    for (const Matmul& matmul : matmuls) add_blocks(matmul, thread, threads, blocks);
    borders.push_back(std::ssize(blocks));
  }
  struct alignas(128) Last {
    const Block* block = nullptr;
  };
  std::vector<Last> last(static_cast<std::size_t>(threads));
  run_ranges(borders, [&](int thread, std::int64_t index) {
    thread_local AlignedFloats panels;
    if (std::ssize(panels) < depth * block_columns) panels.resize(static_cast<std::size_t>(depth * block_columns));
    const Block& block = blocks[static_cast<std::size_t>(index)];
    const Block* before = std::exchange(last[static_cast<std::size_t>(thread)].block, &block);
    const bool are_packed = before != nullptr && before->matmul == block.matmul && before->columns == block.columns;
    HWY_DYNAMIC_DISPATCH(multiply_block)(*block.matmul, block.rows, block.columns, panels.data(), are_packed);
  });
}

}  // namespace trainctl::kernels
#endif
