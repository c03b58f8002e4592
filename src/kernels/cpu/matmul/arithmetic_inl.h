// How a product multiplies each format. It is compiled once for each instruction set, hence the odd guard.
#if defined(TRAINCTL_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_ARITHMETIC_INL_H
#undef TRAINCTL_ARITHMETIC_INL_H
#else
#define TRAINCTL_ARITHMETIC_INL_H
#endif

#include "kernels/cpu/matmul/readers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE {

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
  if (matrix.format == MatrixFormat::float32) return work(FloatReader{matrix});
  if (matrix.format == MatrixFormat::bfloat16) return work(BfloatReader{matrix});
  if (matrix.format == MatrixFormat::float16) return work(HalfReader{matrix});
  work(Nf4Reader{matrix});
}

/// Calls `work(arithmetic, reader)`, with the reader for a transposed matrix or for the other kind.
template <bool Transposed>
HWY_INLINE void with_reader(const StoredMatrix& matrix, const auto& work) {
  if (matrix.format != MatrixFormat::int8) {
    return with_float_reader(matrix, [&](const auto& reader) HWY_ATTR { work(FloatArithmetic(), reader); });
  }
  const std::conditional_t<Transposed, Int8ColumnPairs, Int8RowPairs> reader{matrix};
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) return work(VnniArithmetic(), reader);
#endif
  work(PairArithmetic(), reader);
}

/// Calls `work(depths, scales)` for each group, with the left operand's scales for it.
HWY_INLINE void for_groups(const Matmul& matmul, const auto& work) {
  const float* scales = matmul.left_scales;
  const int64_t step = matmul.group_depth();
  for (int64_t first = 0; first < matmul.depth; first += step) {
    work(Range{first, std::min(first + step, matmul.depth)}, scales);
    if (scales != nullptr) scales += matmul.rows;
  }
}

/// The columns' scales, for a transposed int8 matrix. Any other has had its scales by now, and gets ones.
HWY_INLINE void column_scales(const Matmul& matmul, Range columns, float* scales) {
  const bool is_scaled = matmul.right.format == MatrixFormat::int8 && matmul.right.is_transposed;
  for (int64_t column = columns.begin; column < columns.end; ++column) {
    *scales++ = is_scaled ? matmul.right.int8_scale(column) : 1;
  }
}

/// Copies the right operand of the low-rank term, for at most a vector of columns, to rows that are `stride` apart.
HWY_INLINE void pack_low_rank(const LowRankTerm& term, Range columns, float* to, int64_t stride) {
  for (int64_t row = 0; row < term.rank; ++row, to += stride) {
    hn::Store(hn::Zero(singles), singles, to);
    for (int64_t column = 0; column < columns.size(); ++column) {
      to[column] = *term.right.at(row, columns.begin + column);
    }
  }
}

}  // namespace trainctl::kernels::matmul_passes::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
