// The transforms of F(4, 3) along one axis. It is compiled once for each instruction set, hence the odd guard.
#if defined(TRAINCTL_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TRAINCTL_WINOGRAD_TRANSFORMS_INL_H
#undef TRAINCTL_WINOGRAD_TRANSFORMS_INL_H
#else
#define TRAINCTL_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::winograd::HWY_NAMESPACE {

using namespace vectors::HWY_NAMESPACE;

// The polynomials are evaluated at 0, ±near, ±far and infinity. These points lose fewer digits than the usual 1 and 2.
inline constexpr float near = 0.625F;
inline constexpr float far = 1.5F;
inline constexpr float near2 = near * near;
inline constexpr float far2 = far * far;

/// B^T d, along one axis.
HWY_INLINE Line<6> input_transform(const Line<6>& d) {
  const Vector even_near = plus(d[4], -far2, d[2]);
  const Vector odd_near = plus(d[3], -far2, d[1]);
  const Vector even_far = plus(d[4], -near2, d[2]);
  const Vector odd_far = plus(d[3], -near2, d[1]);
  return {plus(plus(d[4], -near2 - far2, d[2]), near2 * far2, d[0]),
          plus(even_near, near, odd_near),
          plus(even_near, -near, odd_near),
          plus(even_far, far, odd_far),
          plus(even_far, -far, odd_far),
          plus(plus(d[5], -near2 - far2, d[3]), near2 * far2, d[1])};
}

/// A^T m.
HWY_INLINE Line<4> output_transform(const Line<6>& m) {
  const Vector even_near = hn::Add(m[1], m[2]);
  const Vector odd_near = hn::Sub(m[1], m[2]);
  const Vector even_far = hn::Add(m[3], m[4]);
  const Vector odd_far = hn::Sub(m[3], m[4]);
  return {hn::Add(hn::Add(m[0], even_near), even_far), plus(times(near, odd_near), far, odd_far),
          plus(times(near2, even_near), far2, even_far), plus(plus(m[5], near * near2, odd_near), far * far2, odd_far)};
}

/// The transpose of `output_transform`.
HWY_INLINE Line<6> output_transform_transposed(const Line<4>& y) {
  const Vector even_near = plus(y[0], near2, y[2]);
  const Vector odd_near = plus(y[1], near2, y[3]);
  const Vector even_far = plus(y[0], far2, y[2]);
  const Vector odd_far = plus(y[1], far2, y[3]);
  return {y[0],
          plus(even_near, near, odd_near),
          plus(even_near, -near, odd_near),
          plus(even_far, far, odd_far),
          plus(even_far, -far, odd_far),
          y[3]};
}

// Lagrange's denominators.
inline constexpr float at_zero = 1 / (near2 * far2);
inline constexpr float at_near = 1 / (2 * near2 * (near2 - far2));
inline constexpr float at_far = 1 / (2 * far2 * (far2 - near2));

/// G w.
HWY_INLINE Line<6> filter_transform(const Line<3>& w) {
  const Line<6> m = output_transform_transposed({w[0], w[1], w[2], hn::Zero(singles)});
  return {times(at_zero, m[0]), times(at_near, m[1]), times(at_near, m[2]),
          times(at_far, m[3]),  times(at_far, m[4]),  w[2]};
}

/// The transpose of `filter_transform`.
HWY_INLINE Line<3> filter_transform_transposed(const Line<6>& u) {
  const Line<4> w = output_transform({times(at_zero, u[0]), times(at_near, u[1]), times(at_near, u[2]),
                                      times(at_far, u[3]), times(at_far, u[4]), hn::Zero(singles)});
  return {w[0], w[1], hn::Add(w[2], u[5])};
}

}  // namespace trainctl::kernels::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
