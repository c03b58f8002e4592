#include "kernels/gelu.h"

#include <ATen/ops/gelu.h>

#include "kernels/autograd.h"
#include "kernels/cpu.h"
#include "kernels/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gelu.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// GELU is x times `share`, and `slope` is the derivative of `share`.
struct Gate {
  Vector share;
  Vector slope;
};

/// (1 + tanh u) / 2 is the sigmoid of 2u.
HWY_INLINE Gate gate_by_tanh(Vector x) {
  constexpr float scale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = 0.044715F * scale;
  const Vector square = hn::Mul(x, x);
  const Vector decay = exponential(hn::Mul(hn::Abs(x), polynomial(square, -cubic, -scale)));
  const Vector larger = hn::Div(all(1), hn::Add(all(1), decay));
  const Vector smaller = hn::Mul(decay, larger);
  return {hn::IfThenElse(hn::IsNegative(x), smaller, larger),
          hn::Mul(hn::Mul(smaller, larger), polynomial(square, 3 * cubic, scale))};
}

/// Formula 26.2.17 of Abramowitz and Stegun, which is within 8e-8.
HWY_INLINE Gate gate_by_erf(Vector x) {
  const Vector density =
      times(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>, exponential(times(-0.5F, hn::Mul(x, x))));
  const Vector t = hn::Div(all(1), plus(all(1), 0.2316419F, hn::Abs(x)));
  const Vector tail = hn::Mul(hn::Mul(density, t),
                              polynomial(t, 1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F));
  return {hn::IfThenElse(hn::IsNegative(x), tail, hn::Sub(all(1), tail)), density};
}

template <Gate (*GateAt)(Vector)>
HWY_INLINE void apply(int64_t size, Elements input, Elements grad, Elements out) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector x = load(input, at, extent);
    const Gate gate = GateAt(x);
    store(grad ? hn::Mul(load(grad, at, extent), hn::MulAdd(x, gate.slope, gate.share)) : hn::Mul(x, gate.share), out,
          at, extent);
  });
}

/// Without `grad` it writes GELU, and with it the input's gradient.
HWY_FLATTEN void gelu_pass(int64_t size, bool by_tanh, Elements input, Elements grad, Elements out) {
  by_tanh ? apply<gate_by_tanh>(size, input, grad, out) : apply<gate_by_erf>(size, input, grad, out);
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(gelu_pass);

Tensor run_pass(const Tensor& x, const Tensor& grad, bool by_tanh, Tensor out) {
  run_pieces(parts_for(4 * x.numel()), x.numel(), floats_worth_a_thread, [&](Part part) {
    HWY_DYNAMIC_DISPATCH(gelu_pass)(part.end - part.begin, by_tanh, elements(x) + part.begin,
                                    elements(grad) + part.begin, elements(out) + part.begin);
  });
  return out;
}

}  // namespace

Tensor plain_gelu(const Tensor& input, bool by_tanh) { return at::gelu(input, by_tanh ? "tanh" : "none"); }

Tensor gelu(const Tensor& input, bool by_tanh) {
  if (!is_tunable(input) || !input.is_contiguous()) return plain_gelu(input, by_tanh);
  const Span span(Work::kernel, "trainctl::gelu");
  const Tensor x = input.tensor_data();
  return with_gradient(
      "trainctl::gelu_backward", run_pass(x, {}, by_tanh, another_like(x)), {input},
      [x, by_tanh](const Tensor& grad) -> Tensors { return {run_pass(x, grad.contiguous(), by_tanh, spare_like(x))}; });
}

}  // namespace trainctl::kernels
#endif
