// The transforms of wide_winograd_passes.h. It is compiled once for each instruction set, hence the odd guard.
#if defined(TRAINCTL_WIDE_WINOGRAD_SCHEMES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_WIDE_WINOGRAD_SCHEMES_INL_H
#undef TRAINCTL_WIDE_WINOGRAD_SCHEMES_INL_H
#else
#define TRAINCTL_WIDE_WINOGRAD_SCHEMES_INL_H
#endif

#include "kernels/cpu/conv/wide_winograd_passes.h"
#include "kernels/cpu/conv/winograd_transforms_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::wide_winograd::HWY_NAMESPACE {

using namespace winograd::HWY_NAMESPACE;

// Each scheme along one axis. A tile reads `window` inputs from `padding` before its own on, and tiles are `step`
// inputs apart. Those for a weight's gradient also have the transposes.

struct SameSize {
  static constexpr Scheme scheme = Scheme::same_size;
  static constexpr int window = 6, step = 4, padding = 1, side = 6, outputs = 4;

  static HWY_INLINE Line<6> input(const Line<6>& d) { return input_transform(d); }
  static HWY_INLINE Line<6> filter(const Line<3>& w) { return filter_transform(w); }
  static HWY_INLINE Line<4> output(const Line<6>& m) { return output_transform(m); }
  static HWY_INLINE Line<6> output_transposed(const Line<4>& y) { return output_transform_transposed(y); }
  static HWY_INLINE Line<3> filter_transposed(const Line<6>& u) { return filter_transform_transposed(u); }
};

/// The first 5 components are those of F(4, 2), and the other 4 are the middle tap's.
struct Halving {
  static constexpr Scheme scheme = Scheme::halving;
  static constexpr int window = 9, step = 8, padding = 1, side = 9, outputs = 4;

  static HWY_INLINE Line<9> joined(const Line<6>& outer, const Line<4>& middle) {
    return {outer[1], outer[2], outer[3], outer[4], outer[5], middle[0], middle[1], middle[2], middle[3]};
  }
  static HWY_INLINE Line<6> outer_of(const Line<9>& m) { return {all(0), m[0], m[1], m[2], m[3], m[4]}; }

  static HWY_INLINE Line<9> input(const Line<9>& d) {
    return joined(input_transform({all(0), d[0], d[2], d[4], d[6], d[8]}), {d[1], d[3], d[5], d[7]});
  }
  static HWY_INLINE Line<9> filter(const Line<3>& w) {
    return joined(filter_transform({all(0), w[0], w[2]}), {w[1], w[1], w[1], w[1]});
  }
  static HWY_INLINE Line<4> output(const Line<9>& m) {
    const Line<4> y = output_transform(outer_of(m));
    return {hn::Add(y[0], m[5]), hn::Add(y[1], m[6]), hn::Add(y[2], m[7]), hn::Add(y[3], m[8])};
  }
  static HWY_INLINE Line<9> output_transposed(const Line<4>& y) { return joined(output_transform_transposed(y), y); }
  static HWY_INLINE Line<3> filter_transposed(const Line<9>& u) {
    const Line<3> w = filter_transform_transposed(outer_of(u));
    return {w[1], hn::Add(hn::Add(u[5], u[6]), hn::Add(u[7], u[8])), w[2]};
  }
};

/// The middle tap gives the even outputs, and the outer taps the odd ones.
struct Doubling {
  static constexpr Scheme scheme = Scheme::doubling;
  static constexpr int window = 5, step = 4, padding = 0, side = 9, outputs = 8;

  static HWY_INLINE Line<9> input(const Line<5>& d) {
    return Halving::joined(input_transform({all(0), d[0], d[1], d[2], d[3], d[4]}), {d[0], d[1], d[2], d[3]});
  }
  static HWY_INLINE Line<9> filter(const Line<3>& w) { return Halving::filter(w); }
  static HWY_INLINE Line<8> output(const Line<9>& m) {
    const Line<4> odd = output_transform(Halving::outer_of(m));
    return {m[5], odd[0], m[6], odd[1], m[7], odd[2], m[8], odd[3]};
  }
};

/// Applies `Transform` along both axes of a square. With 81 components it is unrolled only in part.
template <int From, int To, Line<To> (*Transform)(const Line<From>&)>
HWY_INLINE void transform_square(const auto& load, const auto& store) {
  std::array<Line<To>, From> halfway;
  HWY_UNROLL(3)
  for (int64_t x = 0; x < From; ++x) {
    Line<From> column;
    HWY_UNROLL(9)
    for (int64_t y = 0; y < From; ++y) column[y] = load(y, x);
    const Line<To> result = Transform(column);
    HWY_UNROLL(9)
    for (int64_t y = 0; y < To; ++y) halfway[x][y] = result[y];
  }
  HWY_UNROLL(1)
  for (int64_t y = 0; y < To; ++y) {
    Line<From> row;
    HWY_UNROLL(9)
    for (int64_t x = 0; x < From; ++x) row[x] = halfway[x][y];
    const Line<To> result = Transform(row);
    HWY_UNROLL(9)
    for (int64_t x = 0; x < To; ++x) store(y, x, result[x]);
  }
}

/// Calls `work` with the scheme as a type. Doubling has no weight's gradient.
void with_forward_scheme(Scheme scheme, const auto& work) {
  scheme == Scheme::same_size ? work(SameSize()) : work(Halving());
}
void with_scheme(Scheme scheme, const auto& work) {
  scheme == Scheme::doubling ? work(Doubling()) : with_forward_scheme(scheme, work);
}

}  // namespace trainctl::kernels::wide_winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
