#include "kernels/channel_pass.h"

#include <algorithm>

namespace trainctl::kernels {
namespace {

constexpr std::int64_t least_width = 256;
constexpr std::int64_t spans_summed_in_float = 64;

TRAINCTL_VECTORIZED void add_to(std::int64_t n, const float* __restrict grad, float* __restrict sums) {
  for (std::int64_t i = 0; i < n; ++i) sums[i] += grad[i];
}

TRAINCTL_VECTORIZED void mask_and_add_to(std::int64_t n, const float* __restrict grad, const float* __restrict output,
                                         float* __restrict masked, float* __restrict sums) {
  for (std::int64_t i = 0; i < n; ++i) {
    const float value = grad[i];
    masked[i] = output[i] <= 0 ? 0 : value;
    sums[i] += masked[i];
  }
}

TRAINCTL_VECTORIZED void drain(std::size_t n, float* __restrict recent, double* __restrict totals) {
  for (std::size_t i = 0; i < n; ++i) {
    totals[i] += recent[i];
    recent[i] = 0;
  }
}

}  // namespace

ChannelPass::ChannelPass(std::int64_t size, std::int64_t channels)
    : size_(size),
      channels_(static_cast<std::size_t>(channels)),
      width_((least_width + channels - 1) / channels * channels) {}

std::vector<float> ChannelPass::repeated(c10::function_ref<double(std::size_t)> value) const {
  std::vector<float> values(static_cast<std::size_t>(width_));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i < channels_ ? static_cast<float>(value(i)) : values[i - channels_];
  }
  return values;
}

void ChannelPass::for_each(c10::function_ref<void(Span)> work) const {
  run_parts(parts_for(size_), spans(), [&](Part part) {
    for (std::int64_t index = part.begin; index < part.end; ++index) work(span_at(index));
  });
}

ChannelPass::Sums ChannelPass::sum(Summing add) const {
  const auto width = static_cast<std::size_t>(width_);
  std::vector<std::vector<double>> totals(static_cast<std::size_t>(parts_for(size_)));
  run_parts(static_cast<int>(totals.size()), spans(), [&](Part part) {
    std::vector<float> recent(2 * width);
    std::vector<double> total(2 * width);
    for (std::int64_t index = part.begin; index < part.end; ++index) {
      add(span_at(index), recent.data(), recent.data() + width);
      if ((index + 1) % spans_summed_in_float == 0 || index + 1 == part.end) {
        drain(2 * width, recent.data(), total.data());
      }
    }
    totals[static_cast<std::size_t>(part.index)] = std::move(total);
  });
  Sums sums{std::vector<double>(channels_), std::vector<double>(channels_)};
  for (const std::vector<double>& total : totals) {
    for (std::size_t row = 0; row < width; row += channels_) {
      for (std::size_t channel = 0; channel < channels_; ++channel) {
        sums.first[channel] += total[row + channel];
        sums.second[channel] += total[width + row + channel];
      }
    }
  }
  return sums;
}

Tensor to_tensor(std::span<const double> values) {
  Tensor tensor = empty_floats({std::ssize(values)});
  std::ranges::transform(values, floats(tensor), [](double value) { return static_cast<float>(value); });
  return tensor;
}

BiasBackward bias_relu_backward(const Tensor& grad, const Tensor& relu_output, bool has_bias) {
  if (!relu_output.defined() && !has_bias) return {.grad = grad};
  const auto format = grad.dim() == 4 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous;
  const Tensor result = relu_output.defined() ? empty_floats(grad.sizes(), format) : grad;
  const float* incoming = floats(grad);
  const float* output = floats(relu_output);
  float* masked = floats(result);
  const auto sums =
      ChannelPass(grad.numel(), grad.size(1)).sum([&](ChannelPass::Span span, float* first, float* /*second*/) {
        const auto [at, n] = span;
        if (output != nullptr) {
          mask_and_add_to(n, incoming + at, output + at, masked + at, first);
        } else {
          add_to(n, incoming + at, first);
        }
      });
  return {result, to_tensor(sums.first)};
}

}  // namespace trainctl::kernels
