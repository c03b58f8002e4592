#include "kernels/cpu/norm/batch_norm.h"

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/relu6.h>

#include <algorithm>
#include <cmath>

#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
#include "kernels/cpu/pointwise/gates.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm/batch_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

using In = const float*;

HWY_FLATTEN void add_moments(int64_t size, Elements x, In pivot, float* sums, float* squares) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector offset = hn::Sub(load(x, at, extent), load(pivot, at, extent));
    add_to(offset, sums, at, extent);
    store(hn::MulAdd(offset, offset, load(squares, at, extent)), squares, at, extent);
  });
}

/// Within 1e-6 of the result, in half the instructions that `exponential` would take. The power of 2
/// is a ratio of two quadratics, which shares the sigmoid's division. What NaN gives is unspecified.
HWY_INLINE Vector sigmoid(Vector x) {
  constexpr float rounder = 0x1.8p23F + 127;  // Adding it leaves a biased exponent in the low bits.
  constexpr float to_power = -std::numbers::log2e_v<float>;
  const hn::RebindToSigned<decltype(singles)> integers;
  // At the lower bound the exponent is that of infinity, so the result is 0.
  const Vector bounded = hn::Min(hn::Max(x, all(-88.7F)), all(87));
  const Vector shifted = plus(all(rounder), to_power, bounded);
  const Vector rest = plus(hn::Sub(all(rounder), shifted), to_power, bounded);
  const Vector even = hn::MulAdd(rest, rest, all(25.0391133F));
  const Vector numerator = hn::MulAdd(rest, all(8.67784114F), even);
  const Vector denominator = hn::NegMulAdd(rest, all(8.67784114F), even);
  const Vector scale = hn::BitCast(singles, hn::ShiftLeft<23>(hn::BitCast(integers, shifted)));
  return hn::Div(denominator, hn::MulAdd(numerator, scale, denominator));
}

/// Unlike Min, it keeps NaN.
HWY_INLINE Vector at_most(Vector ceiling, Vector value) {
  return hn::IfThenElse(hn::Gt(value, ceiling), ceiling, value);
}

template <NormActivation Activation>
HWY_INLINE Vector activate(Vector x) {
  using enum NormActivation;
  if constexpr (Activation == relu) return at_least(all(0), x);
  if constexpr (Activation == relu6) return at_most(all(6), at_least(all(0), x));
  if constexpr (Activation == silu) return hn::Mul(x, sigmoid(x));
  if constexpr (Activation == hardswish) return hn::Mul(x, hn::Clamp(plus(all(0.5F), 1.0F / 6, x), all(0), all(1)));
  return x;
}

/// From the gradient after the activation of x to that before it.
template <NormActivation Activation>
HWY_INLINE Vector before_activation(Vector x, Vector grad) {
  using enum NormActivation;
  if constexpr (Activation == relu) return where_above(all(0), x, grad);
  if constexpr (Activation == relu6) return hn::IfThenZeroElse(hn::Ge(x, all(6)), where_above(all(0), x, grad));
  if constexpr (Activation == silu) {
    const Vector share = sigmoid(x);
    return hn::Mul(hn::Mul(grad, share), hn::MulAdd(x, hn::Sub(all(1), share), all(1)));
  }
  if constexpr (Activation == hardswish) {
    const Vector on_the_curve = hn::Mul(grad, plus(all(0.5F), 1.0F / 3, x));
    return where_above(all(-3), x, hn::IfThenElse(hn::Ge(x, all(3)), grad, on_the_curve));
  }
  return grad;
}

/// Calls `work` with the activation as a type, and with a function that makes the type of any Elements, which is that
/// of x, known to the compiler. That takes the branches out of the loops.
HWY_INLINE void with_known(NormActivation activation, Elements x, const auto& work) {
  const auto with_type = [&](auto known) HWY_ATTR {
    x.is_bfloat ? work(known, [](Elements values) { return Elements(values.start, true); })
                : work(known, [](Elements values) { return Elements(values.start, false); });
  };
  using enum NormActivation;
  switch (activation) {
    case none: with_type(std::integral_constant<NormActivation, none>()); break;
    case relu: with_type(std::integral_constant<NormActivation, relu>()); break;
    case relu6: with_type(std::integral_constant<NormActivation, relu6>()); break;
    case silu: with_type(std::integral_constant<NormActivation, silu>()); break;
    case hardswish: with_type(std::integral_constant<NormActivation, hardswish>()); break;
  }
}

/// A loop with as much to compute as a SiLU gives the processor no view of the memory that it will need next.
template <NormActivation Activation>
HWY_INLINE void fetch_ahead(Elements values, int64_t at) {
  if constexpr (Activation != NormActivation::silu) return;
  constexpr int64_t distance = 512;
  __builtin_prefetch(static_cast<const char*>(values.start) + ((at + distance) * (values.is_bfloat ? 2 : 4)));
}

HWY_FLATTEN void normalize(int64_t size, Elements x, Elements residual, In mean, In scale, In shift,
                           NormActivation activation, Elements y) {
  with_known(activation, x, [&](auto known, auto typed) HWY_ATTR {
    for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
      fetch_ahead<known>(typed(x), at);
      fetch_ahead<known>(typed(y), at);
      const Vector centred = hn::Sub(load(typed(x), at, extent), load(mean, at, extent));
      const Vector value = hn::MulAdd(centred, load(scale, at, extent), load(shift, at, extent));
      store(activate<known>(residual ? hn::Add(value, load(typed(residual), at, extent)) : value), typed(y), at,
            extent);
    });
  });
}

HWY_FLATTEN void mask_by_output(int64_t size, Elements grad, Elements y, Elements masked) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    store(where_above(all(0), load(y, at, extent), load(grad, at, extent)), masked, at, extent);
  });
}

/// Works the activation's slope out again from x, which is read anyway. That spares two passes over the output.
HWY_INLINE void for_masked(int64_t size, Elements grad, Elements x, In mean, In scale, In shift,
                           NormActivation activation, const auto& work) {
  with_known(activation, x, [&](auto known, auto typed) HWY_ATTR {
    for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
      fetch_ahead<known>(typed(x), at);
      fetch_ahead<known>(typed(grad), at);
      const Vector centred = hn::Sub(load(typed(x), at, extent), load(mean, at, extent));
      const Vector value = hn::MulAdd(centred, load(scale, at, extent), load(shift, at, extent));
      work(before_activation<known>(value, load(typed(grad), at, extent)), centred, at, extent, typed);
    });
  });
}

/// It writes the gradient before the activation to `passed`, unless that is null.
HWY_FLATTEN void add_gradient_sums(int64_t size, Elements grad, Elements x, In mean, In scale, In shift,
                                   NormActivation activation, float* sums, float* products, Elements passed) {
  for_masked(size, grad, x, mean, scale, shift, activation,
             [&](Vector masked, Vector centred, int64_t at, auto extent, auto typed) HWY_ATTR {
               if (passed) store(masked, typed(passed), at, extent);
               add_to(masked, sums, at, extent);
               store(hn::MulAdd(masked, centred, load(products, at, extent)), products, at, extent);
             });
}

HWY_FLATTEN void input_gradient(int64_t size, Elements grad, Elements x, In mean, In scale, In shift,
                                NormActivation activation, In mean_grad, In slope, Elements out) {
  for_masked(size, grad, x, mean, scale, shift, activation,
             [&](Vector masked, Vector centred, int64_t at, auto extent, auto typed) HWY_ATTR {
               const Vector own =
                   hn::NegMulAdd(centred, load(slope, at, extent), hn::Sub(masked, load(mean_grad, at, extent)));
               store(hn::Mul(own, load(scale, at, extent)), typed(out), at, extent);
             });
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(add_moments);
HWY_EXPORT(normalize);
HWY_EXPORT(mask_by_output);
HWY_EXPORT(add_gradient_sums);
HWY_EXPORT(input_gradient);

using Span = ChannelPass::Span;

struct Moments {
  std::vector<double> mean;
  std::vector<double> variance;
};

Moments batch_moments(const ChannelPass& pass, const Tensor& x) {
  const Elements values = elements(x);
  const auto channels = static_cast<std::size_t>(x.size(1));
  const std::int64_t rows = x.numel() / x.size(1);
  // Squares of offsets from a rough mean lose no digits when the mean is large beside the spread.
  constexpr std::int64_t samples = 7;
  std::vector<double> sampled(channels);
  for (std::int64_t i = 0; i < samples; ++i) {
    const Elements row = values + (rows * i / samples * x.size(1));
    for (std::int64_t channel = 0; double& sum : sampled) sum += row[channel++];
  }
  const AlignedFloats pivot = pass.repeated([&](std::size_t channel) { return sampled[channel] / samples; });
  auto [mean, variance] = pass.sum([&](Span span, float* sums, float* squares) {
    HWY_DYNAMIC_DISPATCH(add_moments)(span.length, values + span.offset, pivot.data(), sums, squares);
  });
  for (std::size_t channel = 0; channel < channels; ++channel) {
    const double offset = mean[channel] / static_cast<double>(rows);
    variance[channel] = std::max((variance[channel] / static_cast<double>(rows)) - (offset * offset), 0.0);
    mean[channel] = pivot[channel] + offset;
  }
  return {std::move(mean), std::move(variance)};
}

void update_running(const BatchNormState& state, const Moments& moments, double rows) {
  const auto blend = [&](float& running, double value) {
    running = static_cast<float>(std::lerp(running, value, state.momentum));
  };
  float* const mean = floats(state.running_mean);
  float* const variance = floats(state.running_var);
  for (std::size_t channel = 0; channel < moments.mean.size(); ++channel) {
    blend(mean[channel], moments.mean[channel]);
    blend(variance[channel], moments.variance[channel] * rows / (rows - 1));
  }
}

Moments running_moments(const BatchNormState& state) {
  const auto to_doubles = [](const Tensor& tensor) {
    return std::vector<double>(floats(tensor), floats(tensor) + tensor.numel());
  };
  return {to_doubles(state.running_mean), to_doubles(state.running_var)};
}

/// What the backward pass keeps from the forward pass.
struct Saved {
  Tensor x;
  Tensor masking_output;  ///< Defined when a residual makes the ReLU's mask impossible to tell from x.
  NormActivation activation;
  bool has_batch_statistics;
  std::vector<double> inverse_std;
  AlignedFloats mean;
  AlignedFloats scale;
  AlignedFloats shift;

  Tensor output(const Tensor& residual) const {
    Tensor result = another_like(x);
    const Elements in = elements(x);
    const Elements extra = elements(residual);
    const Elements out = elements(result);
    ChannelPass(x.numel(), x.size(1)).for_each([&](Span span) {
      const auto [at, n] = span;
      HWY_DYNAMIC_DISPATCH(normalize)(n, in + at, extra + at, mean.data(), scale.data(), shift.data(), activation,
                                      out + at);
    });
    return result;
  }

  /// Of the input, residual, weight and bias. The last two go together.
  Tensors gradients(const Tensor& given, bool to_input, bool to_parameters) const {
    const ChannelPass pass(x.numel(), x.size(1));
    const Tensor incoming = given.contiguous(channels_last);
    const Tensor after_relu = masking_output.defined() ? spare_like(masking_output) : incoming;
    const NormActivation remaining = masking_output.defined() ? NormActivation::none : activation;
    const Elements in = elements(x);
    const Elements unmasked = elements(incoming);
    const Elements y = elements(masking_output);
    const Elements grad = elements(after_relu);

    const bool needs_sums = to_parameters || (to_input && has_batch_statistics);
    // Writing the gradient before a SiLU costs less than working it out twice.
    const bool writes_passed = needs_sums && to_input && activation == NormActivation::silu;
    const Tensor before_silu = writes_passed ? another_like(x) : Tensor();
    const Elements passed = elements(before_silu);
    ChannelPass::Sums sums = pass.sum([&](Span span, float* first, float* second) {
      const auto [at, n] = span;
      if (y) HWY_DYNAMIC_DISPATCH(mask_by_output)(n, unmasked + at, y + at, grad + at);
      if (!needs_sums) return;
      HWY_DYNAMIC_DISPATCH(add_gradient_sums)(n, grad + at, in + at, mean.data(), scale.data(), shift.data(), remaining,
                                              first, second, passed + at);
    });
    for (std::size_t channel = 0; channel < inverse_std.size(); ++channel) sums.second[channel] *= inverse_std[channel];
    Tensors found = {Tensor(), after_relu, to_tensor(sums.second), to_tensor(sums.first)};
    if (!to_input) return found;

    // How much a value moves the statistics.
    const double share = has_batch_statistics ? static_cast<double>(x.size(1)) / static_cast<double>(x.numel()) : 0;
    const auto mean_grad = pass.repeated([&](std::size_t channel) { return sums.first[channel] * share; });
    const auto slope =
        pass.repeated([&](std::size_t channel) { return sums.second[channel] * inverse_std[channel] * share; });
    found[0] = writes_passed ? before_silu : spare_like(x);
    const Elements out = elements(found[0]);
    pass.for_each([&](Span span) {
      const auto [at, n] = span;
      HWY_DYNAMIC_DISPATCH(input_gradient)(n, (writes_passed ? passed : grad) + at, in + at, mean.data(), scale.data(),
                                           shift.data(), writes_passed ? NormActivation::none : remaining,
                                           mean_grad.data(), slope.data(), out + at);
    });
    return found;
  }
};

}  // namespace

Tensor activated(const Tensor& input, NormActivation activation) {
  switch (activation) {
    case NormActivation::relu: return input.relu();
    case NormActivation::relu6: return at::relu6(input);
    case NormActivation::silu: return gated(input, Gate::sigmoid);
    case NormActivation::hardswish: return at::hardswish(input);
    case NormActivation::none: break;
  }
  return input;
}

Tensor plain_batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                        NormActivation activation) {
  const Tensor output = at::batch_norm(input, state.weight, state.bias, state.running_mean, state.running_var, training,
                                       state.momentum, state.eps, true);
  return activated(residual.defined() ? output.add(residual) : output, activation);
}

Tensor batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                  NormActivation activation) {
  const bool adds_like_tensor =
      !residual.defined() || (residual.options().type_equal(input.options()) && residual.sizes() == input.sizes());
  if (!is_tunable(input) || !is_tunable_float(state.weight) || input.dim() != 4 || input.numel() == 0 ||
      !adds_like_tensor) {
    return plain_batch_norm(input, residual, state, training, activation);
  }
  // After a residual, the slope must come from the output, which only a ReLU's does.
  const bool relu = activation == NormActivation::relu;
  if (residual.defined() && activation != NormActivation::none && !relu) {
    return activated(batch_norm(input, residual, state, training, NormActivation::none), activation);
  }
  const trainctl::Span span(Work::kernel, "trainctl::batch_norm");
  Saved saved{
      .x = input.tensor_data().contiguous(channels_last), .activation = activation, .has_batch_statistics = training};
  const Tensor addend = residual.defined() ? residual.tensor_data().contiguous(channels_last) : Tensor();
  const ChannelPass pass(input.numel(), input.size(1));
  const Moments moments = training ? batch_moments(pass, saved.x) : running_moments(state);
  if (training) update_running(state, moments, static_cast<double>(input.numel()) / static_cast<double>(input.size(1)));

  const float* const weight = floats(state.weight);
  const float* const bias = floats(state.bias);
  saved.inverse_std = moments.variance;
  for (double& value : saved.inverse_std) value = 1 / std::sqrt(value + state.eps);
  saved.mean = pass.repeated([&](std::size_t channel) { return moments.mean[channel]; });
  saved.scale = pass.repeated([&](std::size_t channel) { return weight[channel] * saved.inverse_std[channel]; });
  saved.shift = pass.repeated([&](std::size_t channel) { return bias[channel]; });

  const Tensor output = saved.output(addend);
  if (relu && residual.defined()) saved.masking_output = output;
  const auto shared = std::make_shared<const Saved>(std::move(saved));
  return with_gradient(
      "trainctl::batch_norm_backward", output, {input, residual, state.weight, state.bias},
      [shared, to_input = needs_gradient(input),
       to_parameters = needs_gradient(state.weight) || needs_gradient(state.bias)](const Tensor& grad) {
        return shared->gradients(grad, to_input, to_parameters);
      },
      residual.defined() ? Recompute() : [shared] { return shared->output({}); });
}

}  // namespace trainctl::kernels
#endif
