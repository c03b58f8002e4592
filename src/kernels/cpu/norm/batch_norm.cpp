#include "kernels/cpu/norm/batch_norm.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/batch_norm.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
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

/// `floor` is 0 under a ReLU, and minus infinity without one.
HWY_FLATTEN void normalize(int64_t size, Elements x, Elements residual, In mean, In scale, In shift, float floor,
                           Elements y) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector centred = hn::Sub(load(x, at, extent), load(mean, at, extent));
    const Vector value = hn::MulAdd(centred, load(scale, at, extent), load(shift, at, extent));
    store(at_least(all(floor), residual ? hn::Add(value, load(residual, at, extent)) : value), y, at, extent);
  });
}

HWY_FLATTEN void mask_by_output(int64_t size, Elements grad, Elements y, Elements masked) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    store(where_above(all(0), load(y, at, extent), load(grad, at, extent)), masked, at, extent);
  });
}

/// Works the ReLU's mask out again from x, which is read anyway. That spares two passes over the output.
HWY_INLINE void for_masked(int64_t size, Elements grad, Elements x, In mean, In scale, In shift, float floor,
                           const auto& work) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    const Vector centred = hn::Sub(load(x, at, extent), load(mean, at, extent));
    const Vector value = hn::MulAdd(centred, load(scale, at, extent), load(shift, at, extent));
    work(where_above(all(floor), value, load(grad, at, extent)), centred, at, extent);
  });
}

HWY_FLATTEN void add_gradient_sums(int64_t size, Elements grad, Elements x, In mean, In scale, In shift, float floor,
                                   float* sums, float* products) {
  for_masked(size, grad, x, mean, scale, shift, floor,
             [&](Vector masked, Vector centred, int64_t at, auto extent) HWY_ATTR {
               add_to(masked, sums, at, extent);
               store(hn::MulAdd(masked, centred, load(products, at, extent)), products, at, extent);
             });
}

HWY_FLATTEN void input_gradient(int64_t size, Elements grad, Elements x, In mean, In scale, In shift, float floor,
                                In mean_grad, In slope, Elements out) {
  for_masked(size, grad, x, mean, scale, shift, floor,
             [&](Vector masked, Vector centred, int64_t at, auto extent) HWY_ATTR {
               const Vector own =
                   hn::NegMulAdd(centred, load(slope, at, extent), hn::Sub(masked, load(mean_grad, at, extent)));
               store(hn::Mul(own, load(scale, at, extent)), out, at, extent);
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
  const AlignedFloats pivot = pass.repeated([&](std::size_t channel) {
    constexpr std::int64_t samples = 7;
    double sum = 0;
    for (std::int64_t i = 0; i < samples; ++i) {
      sum += values[(rows * i / samples * x.size(1)) + static_cast<std::int64_t>(channel)];
    }
    return sum / samples;
  });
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
  for (std::size_t channel = 0; channel < moments.mean.size(); ++channel) {
    blend(floats(state.running_mean)[channel], moments.mean[channel]);
    blend(floats(state.running_var)[channel], moments.variance[channel] * rows / (rows - 1));
  }
}

Moments running_moments(const BatchNormState& state) {
  const auto to_doubles = [](const Tensor& tensor) {
    return std::vector<double>(floats(tensor), floats(tensor) + tensor.numel());
  };
  return {to_doubles(state.running_mean), to_doubles(state.running_var)};
}

constexpr float floor_of(bool relu) { return relu ? 0 : -std::numeric_limits<float>::infinity(); }

/// What the backward pass keeps from the forward pass.
struct Saved {
  Tensor x;
  Tensor masking_output;  ///< Defined when a residual makes the ReLU's mask impossible to tell from x.
  bool relu;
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
      HWY_DYNAMIC_DISPATCH(normalize)(n, in + at, extra + at, mean.data(), scale.data(), shift.data(), floor_of(relu),
                                      out + at);
    });
    return result;
  }

  /// Of the input, residual, weight and bias.
  Tensors gradients(const Tensor& given) const {
    const ChannelPass pass(x.numel(), x.size(1));
    const Tensor incoming = given.contiguous(channels_last);
    const Tensor after_relu = masking_output.defined() ? spare_like(masking_output) : incoming;
    const float floor = floor_of(relu && !masking_output.defined());
    const Elements in = elements(x);
    const Elements unmasked = elements(incoming);
    const Elements y = elements(masking_output);
    const Elements grad = elements(after_relu);

    ChannelPass::Sums sums = pass.sum([&](Span span, float* first, float* second) {
      const auto [at, n] = span;
      if (y) HWY_DYNAMIC_DISPATCH(mask_by_output)(n, unmasked + at, y + at, grad + at);
      HWY_DYNAMIC_DISPATCH(add_gradient_sums)(n, grad + at, in + at, mean.data(), scale.data(), shift.data(), floor,
                                              first, second);
    });
    const double rows = static_cast<double>(x.numel()) / static_cast<double>(x.size(1));
    for (std::size_t channel = 0; channel < inverse_std.size(); ++channel) sums.second[channel] *= inverse_std[channel];
    const auto mean_grad = pass.repeated([&](std::size_t channel) { return sums.first[channel] / rows; });
    const auto slope =
        pass.repeated([&](std::size_t channel) { return sums.second[channel] * inverse_std[channel] / rows; });

    const Tensor x_grad = spare_like(x);
    const Elements out = elements(x_grad);
    pass.for_each([&](Span span) {
      const auto [at, n] = span;
      HWY_DYNAMIC_DISPATCH(input_gradient)(n, grad + at, in + at, mean.data(), scale.data(), shift.data(), floor,
                                           mean_grad.data(), slope.data(), out + at);
    });
    return {x_grad, after_relu, to_tensor(sums.second), to_tensor(sums.first)};
  }
};

}  // namespace

Tensor plain_batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training,
                        bool relu) {
  Tensor output = at::batch_norm(input, state.weight, state.bias, state.running_mean, state.running_var, training,
                                 state.momentum, state.eps, true);
  if (residual.defined()) output = output.add(residual);
  return relu ? output.relu() : output;
}

Tensor batch_norm(const Tensor& input, const Tensor& residual, const BatchNormState& state, bool training, bool relu) {
  const bool adds_like_tensor =
      !residual.defined() || (residual.options().type_equal(input.options()) && residual.sizes() == input.sizes());
  // The tuned backward pass is that of batch statistics.
  const bool has_backward_pass =
      at::GradMode::is_enabled() &&
      std::ranges::any_of(std::array{input, residual, state.weight, state.bias}, needs_gradient);
  if (!is_tunable(input) || !is_tunable_float(state.weight) || input.dim() != 4 || input.numel() == 0 ||
      !adds_like_tensor || (!training && has_backward_pass)) {
    return plain_batch_norm(input, residual, state, training, relu);
  }
  const trainctl::Span span(Work::kernel, "trainctl::batch_norm");
  Saved saved{.x = input.tensor_data().contiguous(channels_last), .relu = relu};
  const Tensor addend = residual.defined() ? residual.tensor_data().contiguous(channels_last) : Tensor();
  const ChannelPass pass(input.numel(), input.size(1));
  const Moments moments = training ? batch_moments(pass, saved.x) : running_moments(state);
  if (training) update_running(state, moments, static_cast<double>(input.numel()) / static_cast<double>(input.size(1)));

  for (const double variance : moments.variance) saved.inverse_std.push_back(1 / std::sqrt(variance + state.eps));
  saved.mean = pass.repeated([&](std::size_t channel) { return moments.mean[channel]; });
  saved.scale =
      pass.repeated([&](std::size_t channel) { return floats(state.weight)[channel] * saved.inverse_std[channel]; });
  saved.shift = pass.repeated([&](std::size_t channel) { return floats(state.bias)[channel]; });

  const Tensor output = saved.output(addend);
  if (relu && residual.defined()) saved.masking_output = output;
  const auto shared = std::make_shared<const Saved>(std::move(saved));
  return with_gradient(
      "trainctl::batch_norm_backward", output, {input, residual, state.weight, state.bias},
      [shared](const Tensor& grad) { return shared->gradients(grad); },
      residual.defined() ? Recompute() : [shared] { return shared->output({}); });
}

}  // namespace trainctl::kernels
#endif
