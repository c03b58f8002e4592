#include "kernels/cpu/loss/cross_entropy.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/loss/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// The loss of those rows. `moments` gets each one's highest score, and its sum of exponentials below that.
HWY_FLATTEN double score_rows(Range rows, int64_t classes, Elements scores, const int64_t* targets, float smoothing,
                              float* moments) {
  double loss = 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (targets[row] < 0) continue;
    const Elements own = scores + (row * classes);
    Vector highest = all(-HUGE_VALF);
    for_vectors(classes, [&](int64_t at, auto extent) HWY_ATTR {
      highest = hn::Max(highest, within(load(own, at, extent), extent, -HUGE_VALF));
    });
    highest = hn::MaxOfLanes(singles, highest);
    Vector powers = hn::Zero(singles);
    Vector gaps = hn::Zero(singles);
    for_vectors(classes, [&](int64_t at, auto extent) HWY_ATTR {
      const Vector gap = hn::Sub(load(own, at, extent), highest);
      powers = hn::Add(powers, within(exponential(gap), extent));
      gaps = hn::Add(gaps, within(gap, extent));
    });
    moments[2 * row] = hn::GetLane(highest);
    moments[(2 * row) + 1] = hn::ReduceSum(singles, powers);
    loss += std::log(moments[(2 * row) + 1]) - ((1 - smoothing) * (own[targets[row]] - moments[2 * row]));
    if (smoothing > 0) loss -= smoothing * hn::ReduceSum(singles, gaps) / static_cast<float>(classes);
  }
  return loss;
}

HWY_FLATTEN void score_rows_backward(Range rows, int64_t classes, Elements scores, const int64_t* targets,
                                     float smoothing, const float* moments, float factor, Elements grad) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t first = row * classes;
    const int64_t target = targets[row];
    if (target < 0) {
      for_vectors(classes,
                  [&](int64_t at, auto extent) HWY_ATTR { store(hn::Zero(singles), grad, first + at, extent); });
      continue;
    }
    const Vector highest = all(moments[2 * row]);
    const float share = factor / moments[(2 * row) + 1];
    const Vector spread = all(-factor * smoothing / static_cast<float>(classes));
    const auto gradient = [&](int64_t at, auto extent) HWY_ATTR {
      return plus(spread, share, exponential(hn::Sub(load(scores, first + at, extent), highest)));
    };
    // It is read first, as `grad` may lie where the scores do.
    const Vector at_target = hn::Sub(gradient(target, Tail{1}), all(factor * (1 - smoothing)));
    for_vectors(classes,
                [&](int64_t at, auto extent) HWY_ATTR { store(gradient(at, extent), grad, first + at, extent); });
    store(at_target, grad, first + target, Tail{1});
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(score_rows);
HWY_EXPORT(score_rows_backward);

}  // namespace

bool suits_cross_entropy(const Tensor& scores, const Tensor& targets) {
  if (!is_tunable(scores) || scores.dim() != 2 || scores.numel() == 0 || !targets.is_cpu() ||
      targets.scalar_type() != at::kLong || targets.dim() != 1 || targets.size(0) != scores.size(0)) {
    return false;
  }
  const Tensor dense = targets.contiguous();
  return std::ranges::all_of(std::span(dense.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(dense.numel())),
                             [classes = scores.size(1)](std::int64_t target) {
                               return target == ignored_target || (target >= 0 && target < classes);
                             });
}

Tensor summed_cross_entropy(const Tensor& scores, const Tensor& targets, double smoothing) {
  const Span span(Work::kernel, "trainctl::cross_entropy");
  const Tensor x = scores.tensor_data().contiguous();
  const Tensor labels = targets.contiguous();
  const Tensor moments = empty_floats({x.size(0), 2});
  const auto spread = static_cast<float>(smoothing);
  const int parts = parts_for(x.numel());
  std::vector<double> losses(static_cast<std::size_t>(parts));
  run_parts(parts, x.size(0), [&](Part part) {
    losses[static_cast<std::size_t>(part.index)] = HWY_DYNAMIC_DISPATCH(score_rows)(
        {part.begin, part.end}, x.size(1), elements(x), labels.const_data_ptr<std::int64_t>(), spread, floats(moments));
  });
  const auto loss = static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0));
  return with_gradient("trainctl::cross_entropy_backward", copy_of(&loss, {}), {scores},
                       [=](const Tensor& factor) -> Tensors {
                         const Tensor grad = spare_like(x);
                         run_parts(parts, x.size(0), [&](Part part) {
                           HWY_DYNAMIC_DISPATCH(score_rows_backward)({part.begin, part.end}, x.size(1), elements(x),
                                                                     labels.const_data_ptr<std::int64_t>(), spread,
                                                                     floats(moments), *floats(factor), elements(grad));
                         });
                         return {grad};
                       });
}

}  // namespace trainctl::kernels
#endif
