#include "kernels/cpu/pointwise/gates.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise/gates.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// The result is x times `share`, and `slope` is the derivative of `share`.
struct GateValue {
  Vector share;
  Vector slope;
};

HWY_INLINE GateValue sigmoid(Vector x) {
  const Vector decay = exponential(hn::Neg(hn::Abs(x)));
  const Vector larger = hn::Div(all(1), hn::Add(all(1), decay));
  const Vector smaller = hn::Mul(decay, larger);
  return {hn::IfThenElse(hn::IsNegative(x), smaller, larger), hn::Mul(smaller, larger)};
}

/// (1 + tanh u) / 2 is the sigmoid of 2u.
HWY_INLINE GateValue gate_by_tanh(Vector x) {
  constexpr float scale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = 0.044715F * scale;
  const Vector square = hn::Mul(x, x);
  const GateValue outer = sigmoid(hn::Mul(x, polynomial(square, cubic, scale)));
  return {outer.share, hn::Mul(outer.slope, polynomial(square, 3 * cubic, scale))};
}

/// Formula 26.2.17 of Abramowitz and Stegun, which is within 8e-8.
HWY_INLINE GateValue gate_by_erf(Vector x) {
  const Vector density =
      times(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>, exponential(times(-0.5F, hn::Mul(x, x))));
  const Vector t = hn::Div(all(1), plus(all(1), 0.2316419F, hn::Abs(x)));
  const Vector tail = hn::Mul(hn::Mul(density, t),
                              polynomial(t, 1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F));
  return {hn::IfThenElse(hn::IsNegative(x), tail, hn::Sub(all(1), tail)), density};
}

template <GateValue (*GateAt)(Vector)>
HWY_INLINE void apply(int64_t size, Elements input, Elements grad, Elements out) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector x = load(input, at, extent);
    const GateValue gate = GateAt(x);
    store(grad ? hn::Mul(load(grad, at, extent), hn::MulAdd(x, gate.slope, gate.share)) : hn::Mul(x, gate.share), out,
          at, extent);
  });
}

/// Without `grad` it writes the result, and with it the input's gradient.
HWY_FLATTEN void gate_pass(int64_t size, Gate gate, Elements input, Elements grad, Elements out) {
  switch (gate) {
    case Gate::normal: apply<gate_by_erf>(size, input, grad, out); break;
    case Gate::normal_by_tanh: apply<gate_by_tanh>(size, input, grad, out); break;
    case Gate::sigmoid: apply<sigmoid>(size, input, grad, out); break;
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(gate_pass);

Tensor run_pass(const Tensor& x, const Tensor& grad, Gate gate, Tensor out) {
  run_pieces(parts_for(4 * x.numel()), x.numel(), floats_worth_a_thread, [&](Part part) {
    HWY_DYNAMIC_DISPATCH(gate_pass)(part.end - part.begin, gate, elements(x) + part.begin, elements(grad) + part.begin,
                                    elements(out) + part.begin);
  });
  return out;
}

}  // namespace

Tensor plain_gated(const Tensor& input, Gate gate) {
  if (gate == Gate::sigmoid) return at::silu(input);
  return at::gelu(input, gate == Gate::normal ? "none" : "tanh");
}

Tensor gated(const Tensor& input, Gate gate) {
  const at::MemoryFormat layout = input.suggest_memory_format();
  if (!is_tunable(input) || !input.is_contiguous(layout)) return plain_gated(input, gate);
  const bool is_silu = gate == Gate::sigmoid;
  const Span span(Work::kernel, is_silu ? "trainctl::silu" : "trainctl::gelu");
  const Tensor x = input.tensor_data();
  return with_gradient(is_silu ? "trainctl::silu_backward" : "trainctl::gelu_backward",
                       run_pass(x, {}, gate, another_like(x)), {input},
                       [x, gate, layout](const Tensor& grad) -> Tensors {
                         return {run_pass(x, grad.contiguous(layout), gate, spare_like(x))};
                       });
}

}  // namespace trainctl::kernels
#endif
