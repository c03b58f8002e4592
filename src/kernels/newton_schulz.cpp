// A step of the iteration takes three products: the Gram matrix G = X X', the polynomial P = b G + c G G, and the new
// X = a X + P X. The first two are symmetric, so only their upper parts are multiplied out. A tall X has the smaller
// Gram matrix X' X, and is multiplied by P from the right, so nothing is ever transposed in memory.

#include "kernels/newton_schulz.h"

#include <ATen/ops/addmm.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/newton_schulz.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

HWY_INLINE Vector to_bfloat(Vector values) {
  return hn::BitCast(singles, hn::And(nearest_bfloat(values), hn::Set(words, 0xffff0000)));
}

/// Returns the sum of the squares of what it writes.
HWY_FLATTEN float round_and_square(int64_t size, Elements from, float* to) {
  Vector sum = hn::Zero(singles);
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector value = to_bfloat(load(from, at, extent));
    store(value, to, at, extent);
    sum = hn::MulAdd(value, value, sum);
  });
  return hn::ReduceSum(singles, sum);
}

/// Rounds `alpha` times `values`, plus `beta` times `addend` unless that is null.
HWY_FLATTEN void add_and_round(int64_t size, float alpha, const float* values, float beta, const float* addend,
                               float* to) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector scaled = times(alpha, load(values, at, extent));
    store(to_bfloat(addend != nullptr ? plus(scaled, beta, load(addend, at, extent)) : scaled), to, at, extent);
  });
}

/// Copies what lies above these columns' part of the diagonal to its left. They start at a whole vector.
HWY_FLATTEN void mirror(int64_t side, Range columns, float* matrix) {
  for_vectors(columns.size(), [&](int64_t at, auto extent) HWY_ATTR {
    const int64_t column = columns.begin + at;
    const int64_t count = std::min(lanes, columns.end - column);
    for (int64_t row = 0; row < columns.begin; row += lanes) {
      Line<lanes> square;
      for (int64_t i = 0; i < lanes; ++i) square[i] = load(matrix, ((row + i) * side) + column, extent);
      transpose(square);
      for (int64_t i = 0; i < count; ++i) store(square[i], matrix, ((column + i) * side) + row, Whole());
    }
  });
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(round_and_square);
HWY_EXPORT(add_and_round);
HWY_EXPORT(mirror);

/// A product is multiplied by `alpha`, and `beta` times `addend` is added unless that is null.
struct Epilogue {
  float alpha = 1;
  float beta = 0;
  const float* addend = nullptr;

  /// For the elements of the result from `first` on.
  void apply(std::int64_t first, std::int64_t count, const float* product, float* result) const {
    const float* const own = addend != nullptr ? addend + first : nullptr;
    HWY_DYNAMIC_DISPATCH(add_and_round)(count, alpha, product, beta, own, result + first);
  }

  void apply_to_all(const Tensor& product, const Tensor& result) const {
    run_parts(parts_for(result.numel()), result.numel(), [&](Part part) {
      apply(part.begin, part.end - part.begin, floats(product) + part.begin, floats(result));
    });
  }
};

/// For a product that is symmetric. Each strip of its columns is multiplied out down to the diagonal, into `scratch`.
class SymmetricProduct {
 public:
  SymmetricProduct(const Tensor& left, const Tensor& right, const Tensor& scratch) : side_(left.size(0)) {
    const std::int64_t width = side_ <= 256 ? 32 : round_up(side_ / 8, 64);
    for (std::int64_t first = 0; first < side_; first += width) {
      const std::int64_t end = std::min(first + width, side_);
      Matmul& strip = strips_.emplace_back(matmul_of(left, right.slice(1, first, end), scratch));
      strip.rows = end;
      strip.result += first * side_;
    }
  }

  void compute(const Epilogue& epilogue, float* result) const {
    multiply(strips_);
    run_pieces(parts_for(side_ * side_), std::ssize(strips_), 1, [&](Part part) {
      const Matmul& strip = strips_[static_cast<std::size_t>(part.begin)];
      const Range columns{strip.rows - strip.columns, strip.rows};
      for (std::int64_t row = 0; row < strip.rows; ++row) {
        epilogue.apply((row * side_) + columns.begin, strip.columns, strip.result + (row * strip.columns), result);
      }
      HWY_DYNAMIC_DISPATCH(mirror)(side_, columns, result);
    });
  }

 private:
  std::int64_t side_;
  std::vector<Matmul> strips_;
};

float nearest_bfloat(double value) { return at::BFloat16(static_cast<float>(value)); }

/// The iteration diverges from singular values much above 1, and none exceeds the Frobenius norm.
Tensor normalised(const Tensor& matrix, double eps) {
  Tensor x = empty_floats(matrix.sizes());
  const std::int64_t columns = x.size(1);
  double squares = 0;
  for (std::int64_t at = 0; at < x.numel(); at += columns) {
    squares += HWY_DYNAMIC_DISPATCH(round_and_square)(columns, elements(matrix) + at, floats(x) + at);
  }
  Epilogue{.alpha = 1 / nearest_bfloat(std::max(std::sqrt(squares), eps))}.apply_to_all(x, x);
  return x;
}

bool has_bfloat_unit(const Tensor& matrix) {
  return !matrix.is_cpu() || onednn::bfloat_unit() != onednn::BfloatUnit::none;
}

bool suits(const Tensor& matrix) {
  // A unit for bfloat16 repays the library's overhead from about this size on.
  constexpr std::int64_t most_beside_unit = 1 << 17;
  return is_tunable(matrix) && matrix.numel() > 0 && (matrix.numel() <= most_beside_unit || !has_bfloat_unit(matrix));
}

}  // namespace

Tensor plain_orthogonalised(const Tensor& matrix, const NewtonSchulz& iteration) {
  // Without a unit for bfloat16, a CPU is far faster in float32.
  const at::ScalarType type = has_bfloat_unit(matrix) ? at::kBFloat16 : at::kFloat;
  const auto round = [&](const Tensor& result) { return result.to(at::kBFloat16).to(type); };
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.t() : matrix).to(at::kBFloat16);
  x = x.div(x.norm().clamp_min(iteration.eps)).to(type);
  for (std::int64_t step = 0; step < iteration.steps; ++step) {
    const Tensor gram = round(x.mm(x.t()));
    const Tensor polynomial = round(at::addmm(gram, gram, gram, iteration.b, iteration.c));
    x = round(at::addmm(x, polynomial, x, iteration.a));
  }
  return is_tall ? x.t() : x;
}

Tensor orthogonalised(const Tensor& matrix, const NewtonSchulz& iteration) {
  if (!suits(matrix)) return plain_orthogonalised(matrix, iteration);
  Tensor x = normalised(matrix.contiguous(), iteration.eps);
  const bool is_tall = x.size(0) > x.size(1);
  const std::int64_t side = std::min(x.size(0), x.size(1));
  const Tensor gram = empty_floats({side, side});
  const Tensor polynomial = empty_floats({side, side});
  const Tensor product = empty_floats(x.sizes());

  const SymmetricProduct x_squared(is_tall ? x.t() : x, is_tall ? x : x.t(), product);
  const SymmetricProduct gram_squared(gram, gram, product);
  const Matmul polynomial_times_x = is_tall ? matmul_of(x, polynomial, product) : matmul_of(polynomial, x, product);
  const Epilogue for_polynomial{
      .alpha = static_cast<float>(iteration.c), .beta = static_cast<float>(iteration.b), .addend = floats(gram)};
  const Epilogue for_x{.beta = static_cast<float>(iteration.a), .addend = floats(x)};
  for (std::int64_t step = 0; step < iteration.steps; ++step) {
    x_squared.compute({}, floats(gram));
    gram_squared.compute(for_polynomial, floats(polynomial));
    multiply({&polynomial_times_x, 1});
    for_x.apply_to_all(product, x);
  }
  return x;
}

}  // namespace trainctl::kernels
#endif
