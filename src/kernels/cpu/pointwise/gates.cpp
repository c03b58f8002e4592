#include "kernels/cpu/pointwise/gates.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

#include <algorithm>
#include <memory>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
#include "kernels/saved_activations.h"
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

/// Within 3e-7 of the result, for x up to 128, where it is infinite. It need not keep NaN, as a gate is multiplied by
/// its input, and so it takes fewer steps than `exponential`. The polynomial is a minimax fit from -0.5 to 0.5.
HWY_INLINE Vector power_of_two(Vector x) {
  constexpr float exponent_bias = 127;
  constexpr float rounder = 0x1.8p23F + exponent_bias;  // Adding it leaves the biased exponent in the low bits.
  const Vector bounded = hn::Max(x, all(-exponent_bias));
  const Vector shifted = hn::Add(bounded, all(rounder));
  const Vector rest = hn::Sub(bounded, hn::Sub(shifted, all(rounder)));
  const Vector series = polynomial(rest, 0.00132647461F, 0.0096715204F, 0.0555073377F, 0.24022242F, 0.693146978F, 1.0F);
  return hn::Mul(series, hn::BitCast(singles, hn::ShiftLeft<23>(hn::BitCast(words, shifted))));
}

constexpr float log2e = std::numbers::log2e_v<float>;

/// The sigmoid of u and its derivative by u, where `exponent` is -u log2(e).
HWY_INLINE GateValue logistic(Vector exponent) {
  const Vector share = hn::Div(all(1), hn::Add(all(1), power_of_two(hn::Min(exponent, all(128)))));
  return {share, hn::Mul(share, hn::Sub(all(1), share))};
}

HWY_INLINE GateValue sigmoid(Vector x) { return logistic(times(-log2e, x)); }

/// (1 + tanh u) / 2 is the sigmoid of 2u.
HWY_INLINE GateValue gate_by_tanh(Vector x) {
  constexpr float scale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  constexpr float cubic = 0.044715F * scale;
  const Vector square = hn::Mul(x, x);
  const GateValue outer = logistic(hn::Mul(x, polynomial(square, -log2e * cubic, -log2e * scale)));
  return {outer.share, hn::Mul(outer.slope, polynomial(square, 3 * cubic, scale))};
}

/// Formula 26.2.17 of Abramowitz and Stegun, which is within 8e-8.
HWY_INLINE GateValue gate_by_erf(Vector x) {
  constexpr float log2_of_peak = -1.325748065F;  // The density at 0 is one over the root of 2 pi.
  const Vector density = power_of_two(polynomial(hn::Mul(x, x), -log2e / 2, log2_of_peak));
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

/// What would be read back after storing the values in memory of this type.
HWY_INLINE Vector as_stored(Vector values, Elements memory) {
  if (!memory.is_bfloat) return values;
  return hn::BitCast(singles, hn::And(nearest_bfloat(values), hn::Set(words, 0xffff0000)));
}

/// It rounds wherever an activation and a product, as two kernels, would store a value.
template <GateValue (*GateAt)(Vector)>
HWY_INLINE void apply_glu(int64_t size, Elements input, Elements up, Elements grad, Elements out, Elements up_grad) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector x = load(input, at, extent);
    const Vector factor = load(up, at, extent);
    const GateValue gate = GateAt(x);
    const Vector activation = as_stored(hn::Mul(x, gate.share), out);
    if (!grad) return store(hn::Mul(activation, factor), out, at, extent);
    const Vector gradient = load(grad, at, extent);
    const Vector activation_grad = as_stored(hn::Mul(gradient, factor), out);
    store(hn::Mul(activation_grad, hn::MulAdd(x, gate.slope, gate.share)), out, at, extent);
    store(hn::Mul(gradient, activation), up_grad, at, extent);
  });
}

/// Without `grad` it writes the result, and with it the gradients of `input` and `up`.
HWY_FLATTEN void glu_pass(int64_t size, Gate gate, Elements input, Elements up, Elements grad, Elements out,
                          Elements up_grad) {
  switch (gate) {
    case Gate::normal: apply_glu<gate_by_erf>(size, input, up, grad, out, up_grad); break;
    case Gate::normal_by_tanh: apply_glu<gate_by_tanh>(size, input, up, grad, out, up_grad); break;
    case Gate::sigmoid: apply_glu<sigmoid>(size, input, up, grad, out, up_grad); break;
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(gate_pass);
HWY_EXPORT(glu_pass);

Tensor run_pass(const Tensor& x, const Tensor& grad, Gate gate, Tensor out) {
  run_pieces(parts_for(4 * x.numel()), x.numel(), floats_worth_a_thread, [&](Part part) {
    HWY_DYNAMIC_DISPATCH(gate_pass)(part.end - part.begin, gate, elements(x) + part.begin, elements(grad) + part.begin,
                                    elements(out) + part.begin);
  });
  return out;
}

bool suits_glu(const Tensors& inputs) {
  const Tensor& first = inputs[0];
  const auto fits = [&](const Tensor& input) {
    return is_tunable(input) && input.is_contiguous() && input.scalar_type() == first.scalar_type() &&
           input.sizes() == first.sizes();
  };
  return std::ranges::all_of(inputs, fits) && first.dim() > 0 && first.numel() > 0 &&
         (inputs.size() == 2 || first.size(-1) % 2 == 0);
}

/// The backward pass and `again` share one, so that its inputs have one holder and can be written over.
struct SavedGlu {
  Tensors inputs;
  Gate gate;
  at::ScalarType type = inputs[0].scalar_type();  ///< Of the results, in whichever type the inputs are saved.
  std::int64_t stride = inputs[0].size(-1);
  std::int64_t width = inputs.size() == 1 ? stride / 2 : stride;

  /// A row of each operand, in tensors that are laid out as `inputs` are.
  std::array<Elements, 2> row_of(const Tensors& tensors, std::int64_t row) const {
    return {elements(tensors.front()) + (row * stride), elements(tensors.back()) + (((row + 1) * stride) - width)};
  }

  void for_rows(c10::function_ref<void(std::int64_t row)> work) const {
    const std::int64_t rows = inputs[0].numel() / stride;
    run_pieces(parts_for(4 * rows * width), rows, ceil_div(floats_worth_a_thread, width), [&](Part part) {
      for (std::int64_t row = part.begin; row < part.end; ++row) work(row);
    });
  }

  Tensor output() const {
    at::DimVector shape(inputs[0].sizes());
    shape.back() = width;
    Tensor result = empty_of(type, shape);
    for_rows([&](std::int64_t row) {
      const auto [x, up] = row_of(inputs, row);
      HWY_DYNAMIC_DISPATCH(glu_pass)(width, gate, x, up, Elements(), elements(result) + (row * width), Elements());
    });
    return result;
  }

  Tensors gradients(const Tensor& incoming) const {
    const Tensor grad = incoming.contiguous();
    Tensors found;
    for (const Tensor& input : inputs) {
      found.push_back(input.scalar_type() == type ? spare_like(input) : empty_of(type, input.sizes()));
    }
    for_rows([&](std::int64_t row) {
      const auto [x, up] = row_of(inputs, row);
      const auto [x_grad, up_grad] = row_of(found, row);
      HWY_DYNAMIC_DISPATCH(glu_pass)(width, gate, x, up, elements(grad) + (row * width), x_grad, up_grad);
    });
    return found;
  }
};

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
  // Shared, so that the input has one holder and can be written over.
  const auto x = std::make_shared<const Tensor>(input.tensor_data());
  const auto output = [x, gate] { return run_pass(*x, {}, gate, another_like(*x)); };
  const auto backward = [x, gate, layout](const Tensor& grad) -> Tensors {
    return {run_pass(*x, grad.contiguous(layout), gate, spare_like(*x))};
  };
  return with_gradient(is_silu ? "trainctl::silu_backward" : "trainctl::gelu_backward", output(), {input}, backward,
                       output);
}

Tensors glu_operands(const Tensors& inputs) {
  if (inputs.size() == 2) return inputs;
  const std::vector<Tensor> halves = inputs[0].chunk(2, -1);
  return {halves[0].contiguous(), halves[1]};
}

Tensor plain_glu(const Tensors& inputs, Gate gate) {
  const Tensors operands = glu_operands(inputs);
  return plain_gated(operands[0], gate).mul(operands[1]);
}

Tensor glu(const Tensors& inputs, Gate gate) {
  if (!suits_glu(inputs)) return plain_glu(inputs, gate);
  const Span span(Work::kernel, "trainctl::glu");
  Tensors held;
  for (const Tensor& input : inputs) held.push_back(input.tensor_data());
  const auto saved = std::make_shared<SavedGlu>(SavedGlu{.inputs = std::move(held), .gate = gate});
  const Tensor output = saved->output();
  for (Tensor& input : saved->inputs) input = as_saved(input);
  return with_gradient(
      "trainctl::glu_backward", output, inputs, [saved](const Tensor& grad) { return saved->gradients(grad); },
      [saved] { return saved->output(); });
}

}  // namespace trainctl::kernels
#endif
