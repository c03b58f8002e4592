#include "kernels/cpu/frozen/frozen_passes.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/frozen/frozen_passes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/frozen/readers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::frozen::HWY_NAMESPACE {
namespace {

// An arithmetic adds the products of two vectors of words to a vector of sums, and adds up the lanes of that.

struct FloatArithmetic {
  static HWY_INLINE Vector add(Vector sums, Vector left, Vector right) { return hn::MulAdd(left, right, sums); }
  static HWY_INLINE float total(Vector sums) { return hn::ReduceSum(singles, sums); }
};

/// Its sums are int32.
struct PairArithmetic {
  static HWY_INLINE Vector add(Vector sums, Vector left, Vector right) {
    const auto products = hn::WidenMulPairwiseAdd(integers, hn::BitCast(shorts, left), hn::BitCast(shorts, right));
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // With casts around the addition, GCC keeps each sum twice, and then most of them in memory.
    asm("vpaddd %1, %0, %0" : "+v"(sums.raw) : "v"(products.raw));
    return sums;
#else
    return hn::BitCast(singles, hn::Add(hn::BitCast(integers, sums), products));
#endif
  }
  static HWY_INLINE float total(Vector sums) {
    return std::bit_cast<float>(hn::ReduceSum(integers, hn::BitCast(integers, sums)));
  }
};

#if HWY_TARGET == HWY_AVX3
/// The same in one instruction. Highway has it only in a target for which every other kernel would be compiled again.
struct VnniArithmetic : PairArithmetic {
  static HWY_INLINE Vector add(Vector sums, Vector left, Vector right) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
    return sums;
  }
};
#endif

template <class Arithmetic>
constexpr bool is_integer = std::is_base_of_v<PairArithmetic, Arithmetic>;

HWY_INLINE void with_float_reader(const StoredMatrix& matrix, const auto& work) {
  if (matrix.format == Format::bfloat16) return work(BfloatReader{matrix});
  if (matrix.format == Format::float16) return work(HalfReader{matrix});
  work(Nf4Reader{matrix});
}

/// Calls `work(arithmetic, reader)`, with the reader for a transposed matrix or for the other kind.
template <bool Transposed>
HWY_INLINE void with_reader(const StoredMatrix& matrix, const auto& work) {
  if (matrix.format != Format::int8) {
    return with_float_reader(matrix, [&](const auto& reader) HWY_ATTR { work(FloatArithmetic(), reader); });
  }
  const std::conditional_t<Transposed, Int8ColumnPairs, Int8RowPairs> reader{matrix};
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return work(VnniArithmetic(), reader);
#endif
  work(PairArithmetic(), reader);
}

HWY_INLINE void for_groups(const Product& product, const auto& work) {
  const float* scales = product.left_scales;
  for (int64_t first = 0; first < product.depth; first += product.group_depth) {
    work(Range{first, std::min(first + product.group_depth, product.depth)}, scales);
    if (scales != nullptr) scales += product.rows;
  }
}

/// Adds a group's sums to part of a row of the result. `scales` are the group's.
template <class Arithmetic>
HWY_INLINE void add_group(const float* sums, Range depths, const float* scales, int64_t row, int64_t count, float* to) {
  for_vectors(count, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector before = depths.begin == 0 ? hn::Zero(singles) : load(to, at, extent);
    const Vector own = load(sums, at, Whole());
    if constexpr (is_integer<Arithmetic>) {
      store(plus(before, scales[row], hn::ConvertTo(singles, hn::BitCast(integers, own))), to, at, extent);
    } else {
      store(hn::Add(before, own), to, at, extent);
    }
  });
}

/// The columns' scales, for a transposed int8 matrix. Any other has had its scales by now, and gets ones.
HWY_INLINE void column_scales(const Product& product, Range columns, float* scales) {
  const bool is_scaled = product.right.format == Format::int8 && product.transposes_right;
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    *scales++ = is_scaled ? product.right.int8_scale(column) : 1;
  }
}

/// Applies the scales, the bias and the ReLU, once all groups have been added.
HWY_NOINLINE HWY_FLATTEN void finish(const Product& product, Range rows, Range columns, float* scratch) {
  if (product.right.format != Format::int8 && product.bias == nullptr && !product.relu) return;
  column_scales(product, columns, scratch);
  const Vector floor = all(product.relu ? 0 : -HUGE_VALF);
  const float* const bias = product.bias != nullptr ? product.bias + columns.begin : nullptr;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    float* const result = product.result + (row * product.columns) + columns.begin;
    for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
      const Vector offset = bias != nullptr ? load(bias, at, extent) : hn::Zero(singles);
      const Vector value = hn::MulAdd(load(result, at, extent), load(scratch, at, extent), offset);
      store(at_least(floor, value), result, at, extent);
    });
  }
}

// Many rows. A group's part of the weight is widened into dense panels, which stay in the second-level cache while all
// rows pass by, and a tile of the result stays in registers.

constexpr int tile_rows = 6;
constexpr int tile_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_width = tile_vectors * lanes;

/// Where the vector that starts at this column of a block goes, at the group's first depth.
HWY_INLINE int64_t place_in_panels(int64_t column, int64_t group_depth) {
  return (column / panel_width * panel_width * group_depth) + (column % panel_width);
}

template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack_transposed(const Reader reader, Range depths, Range columns, int64_t group_depth,
                                              float* panels) {
  for (int64_t first = 0; first < round_up(columns.size(), panel_width); first += lanes) {
    float* const panel = panels + place_in_panels(first, group_depth);
    for_vectors(depths.size(), [&](int64_t at, auto extent) HWY_ATTR {
      Line<lanes> square;
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) {
        const int64_t row = std::min(columns.begin + first + i, columns.end - 1);
        __builtin_prefetch(reader.address(std::min(row + lanes, columns.end - 1), depths.begin + at));
        square[i] = reader.read(row, depths.begin + at, extent);
      }
      transpose(square);
      HWY_UNROLL(16)
      for (int64_t i = 0; i < lanes; ++i) hn::Store(square[i], singles, panel + ((at + i) * panel_width));
    });
  }
}

template <class Reader>
HWY_NOINLINE HWY_FLATTEN void pack(const Reader reader, Range depths, Range columns, int64_t group_depth,
                                   float* panels) {
  constexpr int64_t rows_ahead = 8;
  for (int64_t row = depths.begin; row < depths.end; ++row, panels += panel_width) {
    for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
      __builtin_prefetch(reader.address(std::min(row + rows_ahead, depths.end - 1), columns.begin + at));
      hn::Store(reader.read(row, columns.begin + at, extent), singles, panels + place_in_panels(at, group_depth));
    });
  }
}

template <class Arithmetic, int Rows>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Product& product, int64_t first_row, Range columns, Range depths,
                                            const float* scales, const float* panel) {
  float* const result = product.result + (first_row * product.columns) + columns.begin;
  Line<std::size_t{Rows} * tile_vectors> tile;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * tile_vectors; ++i) {
    tile[i] = hn::Zero(singles);
    __builtin_prefetch(result + (i / tile_vectors * product.columns) + (i % tile_vectors * lanes), 1);
  }
  const int64_t stride = product.left_stride;
  const float* left = product.left + (first_row * stride) + depths.begin;
  HWY_UNROLL(2)
  for (int64_t count = depths.size(); count > 0; --count, ++left, panel += panel_width) {
    Line<tile_vectors> right;
    HWY_UNROLL(4)
    for (int i = 0; i < tile_vectors; ++i) right[i] = hn::Load(singles, panel + (i * lanes));
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * tile_vectors; ++i) {
      tile[i] = Arithmetic::add(tile[i], all(left[i / tile_vectors * stride]), right[i % tile_vectors]);
    }
  }
  HWY_ALIGN std::array<float, Rows * panel_width> sums;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * tile_vectors; ++i) hn::Store(tile[i], singles, &sums[i * lanes]);
  for (int64_t row = 0; row < Rows; ++row) {
    add_group<Arithmetic>(&sums[row * panel_width], depths, scales, first_row + row, columns.size(),
                          result + (row * product.columns));
  }
}

template <class Arithmetic>
HWY_NOINLINE void multiply_panels(const Product& product, Range rows, Range columns, Range depths, const float* scales,
                                  const float* panels) {
  int64_t row = rows.begin;
  const auto in_tiles_of = [&](auto height) HWY_ATTR {
    for (; row + height <= rows.end; row += height) {
      for (int64_t first = columns.begin; first < columns.end; first += panel_width) {
        multiply_tile<Arithmetic, decltype(height)::value>(
            product, row, {first, std::min(first + panel_width, columns.end)}, depths, scales,
            panels + ((first - columns.begin) * product.group_depth));
      }
    }
  };
  in_tiles_of(std::integral_constant<int, tile_rows>());
  in_tiles_of(std::integral_constant<int, 2>());
  in_tiles_of(std::integral_constant<int, 1>());
}

void block_pass(const Product& product, Range rows, Range columns, float* scratch) {
  const auto multiply = [&](auto arithmetic, const auto& pack_group) HWY_ATTR {
    for_groups(product, [&](Range depths, const float* scales) HWY_ATTR {
      pack_group(depths);
      multiply_panels<decltype(arithmetic)>(product, rows, columns, depths, scales, scratch);
    });
  };
  if (product.transposes_right) {
    with_reader<true>(product.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      multiply(arithmetic,
               [&](Range depths) HWY_ATTR { pack_transposed(reader, depths, columns, product.group_depth, scratch); });
    });
  } else {
    with_reader<false>(product.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      multiply(arithmetic, [&](Range depths) HWY_ATTR { pack(reader, depths, columns, product.group_depth, scratch); });
    });
  }
  finish(product, rows, columns, scratch);
}

// Few rows. The time goes into reading the weight, so that is read once, in its own order, straight into registers.

/// Dot products of `Rows` rows with `Width` of the weight's. Rows beyond either end repeat the last one.
template <class Arithmetic, int Rows, int Width>
HWY_INLINE void multiply_by_dots(const Product& product, const auto& reader, Range columns, Range depths, float* sums,
                                 int64_t sums_stride) {
  Line<std::size_t{Rows} * Width> tile;
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Width; ++i) tile[i] = hn::Zero(singles);
  for_vectors(depths.size(), [&](int64_t at, auto extent) HWY_ATTR {
    Line<Width> right;
    HWY_UNROLL(4)
    for (int i = 0; i < Width; ++i) {
      const int64_t row = std::min(columns.begin + i, columns.end - 1);
      __builtin_prefetch(reader.address(std::min(row + Width, columns.end - 1), depths.begin + at));
      right[i] = reader.read(row, depths.begin + at, extent);
    }
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * Width; ++i) {
      const float* const left = product.left + (std::min<int64_t>(i / Width, product.rows - 1) * product.left_stride);
      tile[i] = Arithmetic::add(tile[i], load(left, depths.begin + at, extent), right[i % Width]);
    }
  });
  HWY_UNROLL(24)
  for (int i = 0; i < Rows * Width; ++i) {
    sums[(i / Width * sums_stride) + (i % Width)] = Arithmetic::total(tile[i]);
  }
}

template <class Arithmetic, int Rows, class Reader>
HWY_NOINLINE HWY_FLATTEN void few_rows_transposed(const Product product, const Reader reader, Range columns) {
  if constexpr (Rows > 1) {
    if (product.rows <= Rows / 2) return few_rows_transposed<Arithmetic, Rows / 2>(product, reader, columns);
  }
  constexpr int width = std::min(4, (has_32_registers ? 24 : 12) / Rows);
  HWY_ALIGN std::array<float, Rows * lanes> sums{};
  for (int64_t first = columns.begin; first < columns.end; first += width) {
    const int64_t count = std::min<int64_t>(width, columns.end - first);
    const auto add = [&](Range depths, const float* scales) HWY_ATTR {
      multiply_by_dots<Arithmetic, Rows, width>(product, reader, {first, columns.end}, depths, sums.data(), lanes);
      for (int64_t row = 0; row < product.rows; ++row) {
        float* const result = product.result + (row * product.columns) + first;
        add_group<Arithmetic>(&sums[row * lanes], depths, scales, row, count, result);
      }
    };
    // Only integers need the groups.
    is_integer<Arithmetic> ? for_groups(product, add) : add({0, product.depth}, nullptr);
  }
}

/// Adds multiples of `Height` of the weight's rows to each row of sums.
template <class Arithmetic, int Height>
HWY_INLINE void add_multiples(const Product& product, const auto& reader, int64_t depth, Range columns, float* sums,
                              int64_t sums_stride) {
  for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
    Line<Height> right;
    HWY_UNROLL(8)
    for (int i = 0; i < Height; ++i) {
      __builtin_prefetch(reader.address(std::min(depth + i + Height, product.depth - 1), columns.begin + at));
      right[i] = reader.read(depth + i, columns.begin + at, extent);
    }
    for (int64_t row = 0; row < product.rows; ++row) {
      const float* const left = product.left + (row * product.left_stride) + depth;
      float* const own = sums + (row * sums_stride) + at;
      Vector sum = hn::Load(singles, own);
      HWY_UNROLL(8)
      for (int i = 0; i < Height; ++i) sum = Arithmetic::add(sum, all(left[i]), right[i]);
      hn::Store(sum, singles, own);
    }
  });
}

template <class Arithmetic, class Reader>
HWY_NOINLINE HWY_FLATTEN void few_rows_as_stored(const Product product, const Reader reader, Range columns,
                                                 float* sums) {
  constexpr int height = 4;
  const int64_t stride = round_up(columns.size(), lanes);
  for_groups(product, [&](Range depths, const float* scales) HWY_ATTR {
    std::fill_n(sums, product.rows * stride, 0.0F);
    int64_t depth = depths.begin;
    for (; depth + height <= depths.end; depth += height) {
      add_multiples<Arithmetic, height>(product, reader, depth, columns, sums, stride);
    }
    for (; depth < depths.end; ++depth) add_multiples<Arithmetic, 1>(product, reader, depth, columns, sums, stride);
    for (int64_t row = 0; row < product.rows; ++row) {
      float* const result = product.result + (row * product.columns) + columns.begin;
      add_group<Arithmetic>(sums + (row * stride), depths, scales, row, columns.size(), result);
    }
  });
}

void few_rows_pass(const Product& product, Range columns, float* scratch) {
  if (product.transposes_right) {
    with_reader<true>(product.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      few_rows_transposed<decltype(arithmetic), few_rows>(product, reader, columns);
    });
  } else {
    with_reader<false>(product.right, [&](auto arithmetic, const auto& reader) HWY_ATTR {
      few_rows_as_stored<decltype(arithmetic)>(product, reader, columns, scratch);
    });
  }
  finish(product, {0, product.rows}, columns, scratch);
}

HWY_FLATTEN void widen_pass(const StoredMatrix& matrix, int64_t row, Range columns, Elements to) {
  with_float_reader(matrix, [&](const auto& reader) HWY_ATTR {
    for_vectors(columns.size(), [&](int64_t at, auto extent)
                                    HWY_ATTR { store(reader.read(row, columns.begin + at, extent), to, at, extent); });
  });
}

}  // namespace
}  // namespace trainctl::kernels::frozen::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels::frozen {
namespace {

HWY_EXPORT(block_pass);
HWY_EXPORT(few_rows_pass);
HWY_EXPORT(widen_pass);

}  // namespace

void multiply_block(const Product& product, Range rows, Range columns, float* scratch) {
  HWY_DYNAMIC_DISPATCH(block_pass)(product, rows, columns, scratch);
}

void multiply_few_rows(const Product& product, Range columns, float* scratch) {
  HWY_DYNAMIC_DISPATCH(few_rows_pass)(product, columns, scratch);
}

void widen_row(const StoredMatrix& matrix, std::int64_t row, Range columns, Elements to) {
  HWY_DYNAMIC_DISPATCH(widen_pass)(matrix, row, columns, to);
}

}  // namespace trainctl::kernels::frozen
#endif
