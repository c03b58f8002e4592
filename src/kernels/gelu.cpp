#include "kernels/gelu.h"

#include <ATen/ops/gelu.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/autograd.h"
#include "kernels/cpu.h"
#include "kernels/vectorized.h"

namespace trainctl::kernels {
namespace {

/// For x of at most 0, within 3e-7 of the result. Unlike the library's, it can be vectorised.
inline float exponential(float x) {
  constexpr float rounder = 0x1.8p23F;  // Adding it leaves a whole number in the low bits.
  constexpr float ln2_high = 0.693359375F;
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  x = x < -87 ? -87 : x;
  const float shifted = (x * std::numbers::log2e_v<float>)+rounder;
  const float power = shifted - rounder;
  const float r = x - (power * ln2_high) - (power * ln2_low);
  const float series =
      1 +
      (r * (1 + (r * (0.5F + (r * ((1.0F / 6) + (r * ((1.0F / 24) + (r * ((1.0F / 120) + (r * (1.0F / 720))))))))))));
  return series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23U);
}

/// GELU is x times `share`, and `slope` is the derivative of `share`.
struct Gate {
  float share;
  float slope;
};

inline float derivative(float x, Gate gate) { return gate.share + (x * gate.slope); }

/// (1 + tanh u) / 2 is the sigmoid of 2u.
inline Gate gate_by_tanh(float x) {
  constexpr float scale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = 0.044715F;
  const float decay = exponential(-std::abs(scale * x * (1 + (cubic * x * x))));
  const float larger = 1 / (1 + decay);
  return {x < 0 ? decay * larger : larger, decay * larger * larger * scale * (1 + (3 * cubic * x * x))};
}

/// Formula 26.2.17 of Abramowitz and Stegun, which is within 8e-8.
inline Gate gate_by_erf(float x) {
  const float density = exponential(-0.5F * x * x) * (std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
  const float t = 1 / (1 + (0.2316419F * std::abs(x)));
  const float tail =
      density * t *
      (0.319381530F + (t * (-0.356563782F + (t * (1.781477937F + (t * (-1.821255978F + (t * 1.330274429F))))))));
  return {x < 0 ? tail : 1 - tail, density};
}

/// Without `grad` it writes GELU, and with it the input's gradient.
template <Gate (*GateAt)(float)>
inline void apply(Part part, const float* __restrict x, const float* __restrict grad, float* __restrict out) {
  if (grad == nullptr) {
#pragma omp simd
    for (std::int64_t i = part.begin; i < part.end; ++i) out[i] = x[i] * GateAt(x[i]).share;
    return;
  }
#pragma omp simd
  for (std::int64_t i = part.begin; i < part.end; ++i) out[i] = grad[i] * derivative(x[i], GateAt(x[i]));
}

TRAINCTL_VECTORIZED __attribute__((flatten)) void apply_either(Part part, bool by_tanh, const float* x,
                                                               const float* grad, float* out) {
  by_tanh ? apply<gate_by_tanh>(part, x, grad, out) : apply<gate_by_erf>(part, x, grad, out);
}

Tensor pass(const Tensor& x, const Tensor& grad, bool by_tanh) {
  Tensor out = empty_floats(x.sizes());
  run_parts(parts_for(x.numel()), x.numel(),
            [&](Part part) { apply_either(part, by_tanh, floats(x), floats(grad), floats(out)); });
  return out;
}

}  // namespace

Tensor plain_gelu(const Tensor& input, bool by_tanh) { return at::gelu(input, by_tanh ? "tanh" : "none"); }

Tensor gelu(const Tensor& input, bool by_tanh) {
  if (!is_tunable(input) || !input.is_contiguous()) return plain_gelu(input, by_tanh);
  const Span span(Work::kernel, "trainctl::gelu");
  const Tensor x = input.tensor_data();
  return with_gradient("trainctl::gelu_backward", pass(x, {}, by_tanh), {input},
                       [x, by_tanh](const Tensor& grad) -> Tensors { return {pass(x, grad.contiguous(), by_tanh)}; });
}

}  // namespace trainctl::kernels
