#include "kernels/batch_norm.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/batch_norm.h>

#include <cmath>
#include <limits>

#include "kernels/autograd.h"
#include "kernels/channel_pass.h"

namespace trainctl::kernels {
namespace {

using Span = ChannelPass::Span;
using In = const float* __restrict;
using Out = float* __restrict;

constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

TRAINCTL_VECTORIZED void add_moments(std::int64_t n, In x, In pivot, Out sums, Out squares) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float offset = x[i] - pivot[i];
    sums[i] += offset;
    squares[i] += offset * offset;
  }
}

TRAINCTL_VECTORIZED void normalize(std::int64_t n, In x, In residual, In mean, In scale, In shift, float floor, Out y) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float value = ((x[i] - mean[i]) * scale[i]) + shift[i] + (residual != nullptr ? residual[i] : 0);
    y[i] = value < floor ? floor : value;
  }
}

/// `floor` is 0 under a ReLU, and minus infinity without one.
TRAINCTL_VECTORIZED void mask_by_output(std::int64_t n, In grad, In y, float floor, Out masked) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float value = grad[i];
    masked[i] = y[i] <= floor ? 0 : value;
  }
}

// The next two work the ReLU's mask out again from x, which they read anyway. That spares two passes over the output.

TRAINCTL_VECTORIZED void add_gradient_sums(std::int64_t n, In grad, In x, In mean, In scale, In shift, float floor,
                                           Out sums, Out products) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float centred = x[i] - mean[i];
    const float value = grad[i];
    const float masked = (centred * scale[i]) + shift[i] <= floor ? 0 : value;
    sums[i] += masked;
    products[i] += masked * centred;
  }
}

TRAINCTL_VECTORIZED void input_gradient(std::int64_t n, In grad, In x, In mean, In scale, In shift, float floor,
                                        In mean_grad, In slope, Out out) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float centred = x[i] - mean[i];
    const float value = grad[i];
    const float masked = (centred * scale[i]) + shift[i] <= floor ? 0 : value;
    out[i] = (masked - mean_grad[i] - (centred * slope[i])) * scale[i];
  }
}

struct Moments {
  std::vector<double> mean;
  std::vector<double> variance;
};

Moments batch_moments(const ChannelPass& pass, const Tensor& x) {
  const float* values = floats(x);
  const auto channels = static_cast<std::size_t>(x.size(1));
  const std::int64_t rows = x.numel() / x.size(1);
  // Squares of offsets from a rough mean lose no digits when the mean is large beside the spread.
  const std::vector<float> pivot = pass.repeated([&](std::size_t channel) {
    constexpr std::int64_t samples = 7;
    double sum = 0;
    for (std::int64_t i = 0; i < samples; ++i) {
      sum += values[(static_cast<std::size_t>(rows * i / samples) * channels) + channel];
    }
    return sum / samples;
  });
  auto [mean, variance] = pass.sum([&](Span span, float* sums, float* squares) {
    add_moments(span.length, values + span.offset, pivot.data(), sums, squares);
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
  std::vector<float> mean;
  std::vector<float> scale;
  std::vector<float> shift;

  /// Gradients of the input, residual, weight and bias.
  Tensors operator()(const Tensor& given) const {
    const ChannelPass pass(x.numel(), x.size(1));
    const Tensor incoming = given.contiguous(channels_last);
    const Tensor after_relu = masking_output.defined() ? empty_floats(x.sizes(), channels_last) : incoming;
    const float floor = floor_of(relu && !masking_output.defined());
    const float* in = floats(x);
    const float* unmasked = floats(incoming);
    const float* y = floats(masking_output);
    float* grad = floats(after_relu);

    ChannelPass::Sums sums = pass.sum([&](Span span, float* first, float* second) {
      const auto [at, n] = span;
      if (y != nullptr) mask_by_output(n, unmasked + at, y + at, 0, grad + at);
      add_gradient_sums(n, grad + at, in + at, mean.data(), scale.data(), shift.data(), floor, first, second);
    });
    const double rows = static_cast<double>(x.numel()) / static_cast<double>(x.size(1));
    for (std::size_t channel = 0; channel < inverse_std.size(); ++channel) sums.second[channel] *= inverse_std[channel];
    const auto mean_grad = pass.repeated([&](std::size_t channel) { return sums.first[channel] / rows; });
    const auto slope =
        pass.repeated([&](std::size_t channel) { return sums.second[channel] * inverse_std[channel] / rows; });

    const Tensor x_grad = empty_floats(x.sizes(), channels_last);
    float* out = floats(x_grad);
    pass.for_each([&](Span span) {
      const auto [at, n] = span;
      input_gradient(n, grad + at, in + at, mean.data(), scale.data(), shift.data(), floor, mean_grad.data(),
                     slope.data(), out + at);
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
  const bool adds_like_tensor = !residual.defined() || (is_tunable(residual) && residual.sizes() == input.sizes());
  if (!is_tunable(input) || input.dim() != 4 || !adds_like_tensor || (!training && at::GradMode::is_enabled())) {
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

  const Tensor output = empty_floats(input.sizes(), channels_last);
  const float* in = floats(saved.x);
  const float* extra = floats(addend);
  float* out = floats(output);
  pass.for_each([&](Span span) {
    const auto [at, n] = span;
    normalize(n, in + at, extra != nullptr ? extra + at : nullptr, saved.mean.data(), saved.scale.data(),
              saved.shift.data(), floor_of(relu), out + at);
  });
  if (relu && residual.defined()) saved.masking_output = output;
  return with_gradient("trainctl::batch_norm_backward", output, {input, residual, state.weight, state.bias},
                       std::move(saved));
}

}  // namespace trainctl::kernels
