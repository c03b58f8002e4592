#include "kernels/update.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/trace.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/update.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

float single(double value) { return static_cast<float>(value); }

// Decay is applied as p - (1 - shrink) p: a float cannot hold a factor such as 1 - 1e-8.

void update(const SgdRule& rule, const Stretch& s) {
  const float l2 = single(rule.decay.l2), loss = single(1 - rule.decay.shrink), scale = s.grad_scale;
  const float lr = single(rule.lr), momentum = single(rule.momentum), intake = single(rule.intake);
  const float of_grad = rule.nesterov ? 1 : 0, of_buffer = rule.nesterov ? momentum : 1;
  float* __restrict p = s.weights;
  const float* __restrict grad = s.grad;
  float* __restrict buffer = s.slots[0];
  for (std::int64_t i = 0, n = s.length; i < n; ++i) {
    float direction = (scale * grad[i]) + (l2 * p[i]);
    if (buffer != nullptr) {
      buffer[i] = (momentum * buffer[i]) + (intake * direction);
      direction = (of_grad * direction) + (of_buffer * buffer[i]);
    }
    p[i] -= (loss * p[i]) + (lr * direction);
  }
}

void update(const AdamRule& rule, const Stretch& s) {
  const float l2 = single(rule.decay.l2), loss = single(1 - rule.decay.shrink), scale = s.grad_scale;
  const float intake1 = single(1 - rule.beta1), beta2 = single(rule.beta2), intake2 = single(1 - rule.beta2);
  const float step_size = single(rule.step_size), root_scale = single(rule.root_scale), eps = single(rule.eps);
  float* __restrict p = s.weights;
  const float* __restrict grad = s.grad;
  float* __restrict m = s.slots[0];
  float* __restrict v = s.slots[1];
  float* __restrict largest_v = s.slots[2];
  for (std::int64_t i = 0, n = s.length; i < n; ++i) {
    const float g = (scale * grad[i]) + (l2 * p[i]);
    m[i] += intake1 * (g - m[i]);
    float square = v[i] = (beta2 * v[i]) + (intake2 * g * g);
    if (largest_v != nullptr) square = largest_v[i] = square < largest_v[i] ? largest_v[i] : square;
    p[i] -= (loss * p[i]) + (step_size * m[i] / ((root_scale * std::sqrt(square)) + eps));
  }
}

void update(const RmsPropRule& rule, const Stretch& s) {
  const float l2 = single(rule.decay.l2), loss = single(1 - rule.decay.shrink), scale = s.grad_scale;
  const float lr = single(rule.lr), alpha = single(rule.alpha), intake = single(1 - rule.alpha);
  const float eps = single(rule.eps), momentum = single(rule.momentum);
  float* __restrict p = s.weights;
  const float* __restrict grad = s.grad;
  float* __restrict v = s.slots[0];
  float* __restrict mean = rule.centered ? s.slots[1] : nullptr;
  float* __restrict buffer = s.slots[rule.centered ? 2 : 1];
  for (std::int64_t i = 0, n = s.length; i < n; ++i) {
    const float g = (scale * grad[i]) + (l2 * p[i]);
    float square = v[i] = (alpha * v[i]) + (intake * g * g);
    if (mean != nullptr) {
      mean[i] += intake * (g - mean[i]);
      square -= mean[i] * mean[i];
      square = square < 0 ? 0 : square;  // Rounding can push a variance below zero.
    }
    float direction = g / (std::sqrt(square) + eps);
    if (buffer != nullptr) direction = buffer[i] = (momentum * buffer[i]) + direction;
    p[i] -= (loss * p[i]) + (lr * direction);
  }
}

void update_stretch(const UpdateRule& rule, const Stretch& stretch) {
  std::visit([&](const auto& own) HWY_ATTR { update(own, stretch); }, rule);
}

double sum_of_squares(const float* values, std::int64_t n) {
  constexpr std::int64_t ways = 64;  // Enough separate sums to hide the latency of an addition.
  std::array<double, ways> sums{};
  std::int64_t i = 0;
  for (; i + ways <= n; i += ways) {
    for (std::int64_t way = 0; way < ways; ++way) {
      sums[static_cast<std::size_t>(way)] += static_cast<double>(values[i + way]) * values[i + way];
    }
  }
  for (; i < n; ++i) sums[0] += static_cast<double>(values[i]) * values[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(update_stretch);
HWY_EXPORT(sum_of_squares);

/// The part's share of a tensor. Every thread takes the same share of each, and cuts fall on cache lines.
std::pair<std::int64_t, std::int64_t> share_of(std::int64_t size, int part, int parts) {
  const auto cut = [&](int index) {
    return index == parts ? size : size * index / parts / floats_in_a_line * floats_in_a_line;
  };
  return {cut(part), cut(part + 1) - cut(part)};
}

}  // namespace

void apply_updates(std::span<const Update> updates, const StepGate& gate) {
  std::int64_t total = 0;
  for (const Update& one : updates) total += one.weights.numel();
  if (!std::ranges::all_of(updates, is_tunable_float, &Update::weights)) {
    apply_library_updates(updates, gate);
    return;
  }
  const Span span(Work::kernel, "trainctl::apply_updates");
  if (gate.is_skipped.defined() && gate.is_skipped.item<bool>()) return;
  const double grad_scale = gate.scale.defined() ? gate.scale.item<double>() : 1;
  const int parts = parts_for(total);
  run_parts(parts, parts, [&](Part part) {
    for (const Update& one : updates) {
      const auto [at, length] = share_of(one.weights.numel(), part.index, parts);
      Stretch stretch{length, floats(one.weights) + at, floats(one.grad) + at, {}, static_cast<float>(grad_scale)};
      for (std::size_t slot = 0; slot < one.slots.size(); ++slot) stretch.slots.at(slot) = floats(one.slots[slot]) + at;
      HWY_DYNAMIC_DISPATCH(update_stretch)(one.rule, stretch);
    }
  });
}

Tensor total_norm(std::span<const Tensor> tensors) {
  std::int64_t total = 0;
  for (const Tensor& tensor : tensors) {
    if (!is_tunable_float(tensor) || !tensor.is_non_overlapping_and_dense()) return library_total_norm(tensors);
    total += tensor.numel();
  }
  const Span span(Work::kernel, "trainctl::total_norm");
  const int parts = parts_for(total);
  std::vector<double> sums(static_cast<std::size_t>(parts));
  run_parts(parts, parts, [&](Part part) {
    double sum = 0;
    for (const Tensor& tensor : tensors) {
      const auto [at, length] = share_of(tensor.numel(), part.index, parts);
      sum += HWY_DYNAMIC_DISPATCH(sum_of_squares)(floats(tensor) + at, length);
    }
    sums[static_cast<std::size_t>(part.index)] = sum;
  });
  return at::scalar_tensor(std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0)), at::kDouble);
}

}  // namespace trainctl::kernels
#endif
