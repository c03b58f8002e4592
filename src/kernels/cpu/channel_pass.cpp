#include "kernels/cpu/channel_pass.h"

#include <algorithm>

#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/channel_pass.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// With `output`, it first passes the gradient through that ReLU into `masked`.
HWY_FLATTEN void add_gradient(int64_t size, Elements grad, Elements output, Elements masked, float* sums) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR {
    Vector gradient = load(grad, at, extent);
    if (output) store(gradient = where_above(all(0), load(output, at, extent), gradient), masked, at, extent);
    add_to(gradient, sums, at, extent);
  });
}

void drain(std::size_t width, std::size_t channels, float* HWY_RESTRICT recent, double* HWY_RESTRICT totals) {
  for (std::size_t row = 0; row < width; row += channels) {
    for (std::size_t channel = 0; channel < channels; ++channel) totals[channel] += recent[row + channel];
  }
  std::fill_n(recent, width, 0.0F);
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(add_gradient);
HWY_EXPORT(drain);

constexpr std::int64_t least_width = 512;
constexpr std::int64_t spans_summed_in_float = 64;

}  // namespace

ChannelPass::ChannelPass(std::int64_t size, std::int64_t channels)
    : size_(size), channels_(static_cast<std::size_t>(channels)), width_(round_up(least_width, channels)) {}

void ChannelPass::for_each(c10::function_ref<void(Span)> work) const {
  run_pieces(parts_for(size_), spans(), spans_at_once(), [&](Part part) {
    for (std::int64_t index = part.begin; index < part.end; ++index) work(span_at(index));
  });
}

std::int64_t ChannelPass::spans_at_once() const {
  // Each piece has sums of its own, which must be few beside its values.
  constexpr std::int64_t most_for_a_thread = 16;
  const std::int64_t threads = parts_for(size_);
  const std::int64_t for_a_thread =
      std::clamp<std::int64_t>(spans() / (threads * spans_summed_in_float), 1, most_for_a_thread);
  return std::max<std::int64_t>(ceil_div(spans(), threads * for_a_thread), 1);
}

ChannelPass::Sums ChannelPass::sum(Summing add) const {
  const auto width = static_cast<std::size_t>(width_);
  const std::int64_t grain = spans_at_once();
  std::vector<std::vector<double>> totals(static_cast<std::size_t>(ceil_div(spans(), grain)));
  run_pieces(parts_for(size_), spans(), grain, [&](Part piece) {
    AlignedFloats recent(2 * width);
    std::vector<double> total(2 * channels_);
    for (std::int64_t index = piece.begin; index < piece.end; ++index) {
      add(span_at(index), recent.data(), recent.data() + width);
      if ((index + 1 - piece.begin) % spans_summed_in_float == 0 || index + 1 == piece.end) {
        HWY_DYNAMIC_DISPATCH(drain)(width, channels_, recent.data(), total.data());
        HWY_DYNAMIC_DISPATCH(drain)(width, channels_, recent.data() + width, total.data() + channels_);
      }
    }
    totals[static_cast<std::size_t>(piece.begin / grain)] = std::move(total);
  });
  Sums sums{std::vector<double>(channels_), std::vector<double>(channels_)};
  for (const std::vector<double>& total : totals) {
    for (std::size_t channel = 0; channel < channels_; ++channel) {
      sums.first[channel] += total[channel];
      sums.second[channel] += total[channels_ + channel];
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
  const Tensor result = relu_output.defined() ? spare_like(relu_output) : grad;
  const Elements incoming = elements(grad);
  const Elements output = elements(relu_output);
  const Elements masked = elements(result);
  const auto sums =
      ChannelPass(grad.numel(), grad.size(1)).sum([&](ChannelPass::Span span, float* first, float* /*second*/) {
        const auto [at, n] = span;
        HWY_DYNAMIC_DISPATCH(add_gradient)(n, incoming + at, output + at, masked + at, first);
      });
  return {result, to_tensor(sums.first)};
}

}  // namespace trainctl::kernels
#endif
