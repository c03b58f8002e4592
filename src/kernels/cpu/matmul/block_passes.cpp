// A product of many rows, after Goto and van de Geijn (2008). A group's part of the right operand is widened into dense
// panels, which stay in the second-level cache. A few rows of the left operand stay in the first while the panels pass
// by, and a tile of the result stays in registers. The tiles leave the memory bus idle, so between them the operands
// that will be packed next are fetched.

#include <algorithm>
#include <cmath>

#include "kernels/cpu/matmul/matmul_passes.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/block_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/matmul/arithmetic_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE {
namespace {

constexpr int tile_rows = 6;
constexpr int tile_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = tile_vectors * lanes;

/// Fetches a rectangle of memory into the second-level cache, a few lines at each call.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(const void* start, int64_t row_bytes, int64_t row_stride, int64_t rows, int64_t calls)
      : row_(static_cast<const char*>(start)), row_bytes_(row_bytes), row_stride_(row_stride), rows_(rows) {
    constexpr int64_t most_at_once = 24;  // More would wait for each other, and hold the tile up.
    at_once_ = std::min(ceil_div(rows * ceil_div(row_bytes, line), calls), most_at_once);
  }

  HWY_INLINE void advance() {
    for (int64_t count = at_once_; count > 0 && rows_ > 0; --count) {
      __builtin_prefetch(row_ + at_, 0, 2);
      at_ += line;
      if (at_ < row_bytes_) continue;
      at_ = 0;
      row_ += row_stride_;
      --rows_;
    }
  }

 private:
  static constexpr int64_t line = 64;

  const char* row_ = nullptr;
  int64_t row_bytes_ = 0;
  int64_t row_stride_ = 0;
  int64_t rows_ = 0;
  int64_t at_once_ = 0;
  int64_t at_ = 0;
};

template <bool Transposed>
HWY_INLINE Prefetcher stored_rows(const StoredMatrix& matrix, Range rows, Range columns, int64_t calls) {
  Prefetcher prefetcher;
  with_reader<Transposed>(matrix, [&](auto /*arithmetic*/, const auto& reader) HWY_ATTR {
    const std::uint8_t* const start = reader.address(rows.begin, columns.begin);
    const int64_t count = (reader.address(rows.end, columns.begin) - start) / std::max<int64_t>(matrix.row_stride, 1);
    prefetcher = {start, reader.address(rows.begin, columns.end) - start, matrix.row_stride, count, calls};
  });
  return prefetcher;
}

/// For the group that starts at this depth.
HWY_NOINLINE Prefetcher right_prefetcher(const Block& block, int64_t depth, int64_t calls) {
  const Matmul& matmul = *block.matmul;
  const Range depths{depth, std::min(depth + matmul.group_depth(), matmul.depth)};
  return matmul.right.is_transposed ? stored_rows<true>(matmul.right, block.columns, depths, calls)
                                    : stored_rows<false>(matmul.right, depths, block.columns, calls);
}

HWY_INLINE Prefetcher left_prefetcher(MatrixView left, Range rows, Range depths, int64_t calls) {
  constexpr int64_t word = sizeof(float);
  const float* const start = left.at(rows.begin, depths.begin);
  if (left.column_stride == 1) return {start, word * depths.size(), word * left.row_stride, rows.size(), calls};
  return {start, word * rows.size(), word * left.column_stride, rows.size() > 0 ? depths.size() : 0, calls};
}

/// The parts of a workspace.
struct Panels {
  Panels(const Block& block, float* memory)
      : depth(block.matmul->group_depth()),
        width(round_up(block.columns.size(), column_unit)),
        right(memory),
        low_rank(right + (depth * width)),
        scales(low_rank + (block.matmul->low_rank.rank * width)),
        bias(scales + width),
        left(bias + width) {}

  /// Where the vector that starts at this column of the block goes, in the first row of panels of that depth.
  static int64_t place_of(int64_t column, int64_t depth) {
    return (column / panel_width * panel_width * depth) + (column % panel_width);
  }

  int64_t depth;
  int64_t width;
  float* right;
  float* low_rank;
  float* scales;
  float* bias;
  float* left;
};

template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack_transposed(const Reader reader, Range depths, Range columns, const Panels panels) {
  for (int64_t first = 0; first < columns.size(); first += lanes) {
    float* const panel = panels.right + Panels::place_of(first, panels.depth);
    const int64_t last = columns.end - 1;
    for_vectors(depths.size(), [&](int64_t at, auto extent) HWY_ATTR {
      Line<lanes> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        square[i] = reader.read(std::min(columns.begin + first + i, last), depths.begin + at, extent);
      }
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) hn::Store(square[i], singles, panel + ((at + i) * panel_width));
    });
  }
}

/// Several rows go at a time, because the panels may lie a multiple of the cache's size apart.
template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack(const Reader reader, Range depths, Range columns, const Panels panels) {
  constexpr int64_t height = 8;
  for (int64_t first = 0; first < depths.size(); first += height) {
    const int64_t last = depths.end - 1;
    for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
      float* const panel = panels.right + Panels::place_of(at, panels.depth) + (first * panel_width);
      HWY_UNROLL(8)
      for (int64_t i = 0; i < height; ++i) {
        const Vector words = reader.read(std::min(depths.begin + first + i, last), columns.begin + at, extent);
        hn::Store(words, singles, panel + (i * panel_width));
      }
    });
  }
}

/// What the last group's tiles need.
HWY_NOINLINE void pack_epilogue(const Block& block, const Panels& panels) {
  const Matmul& matmul = *block.matmul;
  const Range columns = block.columns;
  std::fill_n(panels.scales, 2 * panels.width, 0.0F);
  column_scales(matmul, columns, panels.scales);
  if (matmul.bias != nullptr) std::copy_n(matmul.bias + columns.begin, columns.size(), panels.bias);
  for (int64_t first = columns.begin; first < columns.end; first += lanes) {
    float* const panel = panels.low_rank + Panels::place_of(first - columns.begin, matmul.low_rank.rank);
    pack_low_rank(matmul.low_rank, {first, std::min(first + lanes, columns.end)}, panel, panel_width);
  }
}

/// Copies rows of a transposed operand so that those of a tile lie side by side. Each tile's are `stride` apart.
HWY_NOINLINE HWY_FLATTEN void pack_left(MatrixView left, Range rows, Range depths, float* to, int64_t stride) {
  constexpr std::size_t whole = 8;  // One move, which writes beyond the tile's rows.
  for (int64_t depth = depths.begin; depth < depths.end; ++depth, to += tile_rows) {
    const float* from = left.at(rows.begin, depth);
    float* own = to;
    int64_t count = rows.size();
    for (; count >= int64_t{whole}; count -= tile_rows, from += tile_rows, own += stride) {
      std::memcpy(own, from, whole * sizeof(float));
    }
    if (count == tile_rows) {
      std::memcpy(own, from, tile_rows * sizeof(float));
      continue;
    }
    for (int64_t i = 0; i < count; ++i) own[(i / tile_rows * stride) + (i % tile_rows)] = from[i];
  }
}

/// One group of a block.
struct Group {
  const Matmul& matmul;
  const Panels& panels;
  Range columns;
  Range depths;
  const float* scales;
};

template <class Arithmetic, int Rows, int Width>
HWY_INLINE void add_products(Line<std::size_t{Rows} * Width>& tile, MatrixView left, const float* panel,
                             int64_t depth) {
  const float* numbers = left.start;
  HWY_UNROLL(2)
  for (; depth > 0; --depth, numbers += left.column_stride, panel += panel_width) {
    Line<Width> right;
    HWY_UNROLL(4)
    for (int i = 0; i < Width; ++i) right[i] = hn::Load(singles, panel + (i * lanes));
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * Width; ++i) {
      tile[i] = Arithmetic::add(tile[i], all(numbers[i / Width * left.row_stride]), right[i % Width]);
    }
  }
}

/// `left` starts at the tile's row and the group's depth. `column` counts from the block's first.
template <class Arithmetic, int Rows, int Width, class LastExtent>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Group& group, const MatrixView& left, int64_t row, int64_t column,
                                            LastExtent last_extent) {
  const Matmul& matmul = group.matmul;
  const Panels& panels = group.panels;
  const int64_t stride = matmul.columns;
  float* const result = matmul.result + (row * stride) + group.columns.begin + column;
  Line<std::size_t{Rows} * Width> tile;
  const auto for_sums = [&](const auto& work) HWY_ATTR {
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * Width; ++i) {
      const int64_t at = i % Width * lanes;
      i % Width + 1 < Width ? work(tile[i], i / Width, at, Whole()) : work(tile[i], i / Width, at, last_extent);
    }
  };
  for_sums([&](Vector& sum, int64_t i, int64_t at, auto /*extent*/) HWY_ATTR {
    sum = hn::Zero(singles);
    __builtin_prefetch(result + (i * stride) + at, 1);
  });
  add_products<Arithmetic, Rows, Width>(tile, left, panels.right + (column * panels.depth), group.depths.size());

  const bool is_first = group.depths.begin == 0;
  if constexpr (is_integer<Arithmetic>) {
    for_sums([&](Vector& sum, int64_t i, int64_t at, auto extent) HWY_ATTR {
      const Vector before = is_first ? hn::Zero(singles) : load(result + (i * stride), at, extent);
      sum = plus(before, group.scales[row + i], hn::ConvertTo(singles, hn::BitCast(integers, sum)));
    });
  } else if (!is_first) {
    for_sums([&](Vector& sum, int64_t i, int64_t at, auto extent)
                 HWY_ATTR { sum = hn::Add(sum, load(result + (i * stride), at, extent)); });
  }
  if (group.depths.end == matmul.depth) {
    for_sums([&](Vector& sum, int64_t /*i*/, int64_t at, auto /*extent*/) HWY_ATTR {
      const Vector bias = hn::Load(singles, panels.bias + column + at);
      sum = is_integer<Arithmetic> ? hn::MulAdd(sum, hn::Load(singles, panels.scales + column + at), bias)
                                   : hn::Add(sum, bias);
    });
    if (const LowRankTerm& term = matmul.low_rank; term.rank > 0) {
      const MatrixView own{term.left.at(row, 0), term.left.row_stride, term.left.column_stride};
      add_products<FloatArithmetic, Rows, Width>(tile, own, panels.low_rank + (column * term.rank), term.rank);
    }
    if (matmul.relu) {
      for_sums([&](Vector& sum, int64_t /*i*/, int64_t /*at*/, auto /*extent*/)
                   HWY_ATTR { sum = at_least(hn::Zero(singles), sum); });
    }
  }
  for_sums([&](Vector& sum, int64_t i, int64_t at, auto extent)
               HWY_ATTR { store(sum, result + (i * stride), at, extent); });
}

/// For the columns after the last whole panel.
template <class Arithmetic, int Rows, int Width>
HWY_INLINE void multiply_last_tile(const Group& group, const MatrixView& left, int64_t row, int64_t column) {
  const int64_t count = group.columns.size() - column - ((Width - 1) * lanes);
  if constexpr (Width > 1) {
    if (count <= 0) return multiply_last_tile<Arithmetic, Rows, Width - 1>(group, left, row, column);
  }
  multiply_tile<Arithmetic, Rows, Width>(group, left, row, column, Tail{static_cast<std::size_t>(count)});
}

struct Prefetchers {
  Prefetcher left;
  Prefetcher right;
};

template <class Arithmetic, int Rows>
HWY_INLINE void multiply_rows(const Group& group, const MatrixView& left, int64_t row, Prefetchers& ahead) {
  for (int64_t column = 0; column < group.columns.size(); column += panel_width) {
    ahead.left.advance();
    ahead.right.advance();
    if (column + panel_width <= group.columns.size()) {
      multiply_tile<Arithmetic, Rows, tile_vectors>(group, left, row, column, Whole());
    } else {
      multiply_last_tile<Arithmetic, Rows, tile_vectors>(group, left, row, column);
    }
  }
}

HWY_INLINE int64_t tiles_in(Range rows, Range columns) {
  return ceil_div(rows.size(), tile_rows) * ceil_div(columns.size(), panel_width);
}

template <class Arithmetic>
HWY_NOINLINE void multiply_group(const Group& group, Range rows, const Prefetcher& next_right) {
  const MatrixView left = group.matmul.left;
  const bool packs_left = left.column_stride != 1;
  const int64_t packed_stride = (group.panels.depth + 2) * tile_rows;
  Prefetchers ahead{.right = next_right};
  for (int64_t first = rows.begin; first < rows.end; first += chunk_rows) {
    const Range chunk{first, std::min(first + chunk_rows, rows.end)};
    if (packs_left) pack_left(left, chunk, group.depths, group.panels.left, packed_stride);
    const Range next{chunk.end, std::min(chunk.end + chunk_rows, group.matmul.rows)};
    ahead.left = left_prefetcher(left, next, group.depths, tiles_in(chunk, group.columns));
    int64_t row = chunk.begin;
    const auto in_tiles_of = [&](auto height) HWY_ATTR {
      for (; row + height <= chunk.end; row += height) {
        // Two tiles of 4 rows keep the processor busier than one of 6 and one of 2.
        if (height == tile_rows && row + 8 == chunk.end && !packs_left) break;
        const int64_t index = row - chunk.begin;
        const MatrixView own =
            packs_left ? MatrixView{group.panels.left + (index / tile_rows * packed_stride) + (index % tile_rows), 1,
                                    tile_rows}
                       : MatrixView{left.at(row, group.depths.begin), left.row_stride, 1};
        multiply_rows<Arithmetic, decltype(height)::value>(group, own, row, ahead);
      }
    };
    in_tiles_of(std::integral_constant<int, tile_rows>());
    in_tiles_of(std::integral_constant<int, 4>());
    in_tiles_of(std::integral_constant<int, 2>());
    in_tiles_of(std::integral_constant<int, 1>());
  }
}

template <bool Transposed>
HWY_INLINE void multiply_groups(const Block& block, const Workspace& workspace) {
  const Matmul& matmul = *block.matmul;
  const Panels panels(block, workspace.memory);
  const int64_t tiles = tiles_in(block.rows, block.columns);
  if (!workspace.is_packed) pack_epilogue(block, panels);
  with_reader<Transposed>(matmul.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
    for_groups(matmul, [&](Range depths, const float* scales) HWY_ATTR {
      if (!workspace.is_packed) {
        if constexpr (Transposed) {
          pack_transposed(reader, depths, block.columns, panels);
        } else {
          pack(reader, depths, block.columns, panels);
        }
      }
      Prefetcher next;
      if (depths.end < matmul.depth) {
        next = right_prefetcher(block, depths.end, tiles);
      } else if (workspace.next != nullptr) {
        next = right_prefetcher(*workspace.next, 0, tiles);
      }
      multiply_group<decltype(arithmetic)>({matmul, panels, block.columns, depths, scales}, block.rows, next);
    });
  });
}

void block_pass(const Block& block, const Workspace& workspace) {
  block.matmul->right.is_transposed ? multiply_groups<true>(block, workspace)
                                    : multiply_groups<false>(block, workspace);
}

}  // namespace
}  // namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::matmul_passes {
namespace {

HWY_EXPORT(block_pass);

}  // namespace

void multiply_block(const Block& block, const Workspace& workspace) {
  HWY_DYNAMIC_DISPATCH(block_pass)(block, workspace);
}

}  // namespace trainctl::kernels::matmul_passes
#endif
