#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/threads.h"

namespace trainctl::kernels {

/// A pass over memory whose fastest dimension is the channel. It goes in spans of several rows, with per-channel values
/// repeated to match, so that the inner loops are long and flat however few the channels are.
class ChannelPass {
 public:
  struct Span {
    std::int64_t offset;
    std::int64_t length;
  };
  /// Adds a span's terms to two arrays of running sums, element by element.
  using Summing = c10::function_ref<void(Span, float* first, float* second)>;
  struct Sums {
    std::vector<double> first;
    std::vector<double> second;
  };

  ChannelPass(std::int64_t size, std::int64_t channels);

  /// `value(channel)` for each element of a span.
  AlignedFloats repeated(const auto& value) const {
    AlignedFloats values(static_cast<std::size_t>(width_));
    for (std::size_t channel = 0; channel < channels_; ++channel) values[channel] = static_cast<float>(value(channel));
    for (std::size_t i = channels_; i < values.size(); ++i) values[i] = values[i - channels_];
    return values;
  }
  void for_each(c10::function_ref<void(Span)> work) const;
  /// The sums by channel. They are kept in float for a few spans at a time, and in double beyond that.
  Sums sum(Summing add) const;

 private:
  Span span_at(std::int64_t index) const { return {index * width_, std::min(width_, size_ - (index * width_))}; }
  std::int64_t spans() const { return ceil_div(size_, width_); }

  std::int64_t spans_at_once() const;

  std::int64_t size_;
  std::size_t channels_;
  std::int64_t width_;
};

Tensor to_tensor(std::span<const double> values);

struct BiasBackward {
  Tensor grad;  ///< With respect to the value before the bias.
  Tensor bias_grad;
};

/// Backward of adding a bias and then, if `relu_output` is defined, of the ReLU that gave it. Both lie channel-fastest.
/// `relu_output` is overwritten if nothing else holds it.
BiasBackward bias_relu_backward(const Tensor& grad, const Tensor& relu_output, bool has_bias);

}  // namespace trainctl::kernels
