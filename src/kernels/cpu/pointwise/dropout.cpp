#include "kernels/cpu/pointwise/dropout.h"

#include <ATen/ops/native_dropout.h>

#include <algorithm>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
#include "kernels/random_fill.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise/dropout.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

HWY_FLATTEN void drop_and_add(Range range, RandomKey key, float rate, Elements input, Elements residual, Elements out) {
  constexpr int64_t at_once = 256;
  HWY_ALIGN std::array<float, at_once> mask;
  mask.fill(1);
  const float kept = 1 / (1 - rate);
  for (int64_t first = range.begin; first < range.end; first += at_once) {
    if (rate > 0) {
      for (int64_t i = 0; i < at_once; ++i) mask[i] = key.uniform(first + i) < rate ? 0 : kept;
    }
    for_vectors(std::min(at_once, range.end - first), [&](int64_t at, auto extent) HWY_ATTR {
      const Vector addend = residual ? load(residual, first + at, extent) : hn::Zero(singles);
      store(hn::MulAdd(load(input, first + at, extent), load(mask.data(), at, extent), addend), out, first + at,
            extent);
    });
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(drop_and_add);

Tensor run_pass(const Tensor& input, const Tensor& residual, RandomKey key, double rate, at::ScalarType type) {
  Tensor out = empty_of(type, input.sizes());
  run_parts(parts_for(out.numel()), out.numel(), [&](Part part) {
    HWY_DYNAMIC_DISPATCH(drop_and_add)({part.begin, part.end}, key, static_cast<float>(rate), elements(input),
                                       elements(residual), elements(out));
  });
  return out;
}

}  // namespace

bool suits_dropout(const Tensor& input, const Tensor& residual) {
  const auto fits = [&](const Tensor& one) {
    return is_tunable(one) && one.is_contiguous() && one.sizes() == input.sizes();
  };
  return fits(input) && (!residual.defined() || fits(residual));
}

Tensor plain_dropout(const Tensor& input, RandomKey key, double rate) {
  if (input.is_cpu()) return input.mul(dropout_mask(input.sizes(), key, rate).to(input.options()));
  seed_library(input.device(), key);
  return std::get<0>(at::native_dropout(input, rate, true));
}

Tensor dropout(const Tensor& input, const Tensor& residual, RandomKey key, double rate) {
  const Span span(Work::kernel, "trainctl::dropout");
  const at::ScalarType type = input.scalar_type();
  const Tensor output =
      run_pass(input, residual, key, rate, residual.defined() ? c10::promoteTypes(type, residual.scalar_type()) : type);
  return with_gradient("trainctl::dropout_backward", output, {input, residual}, [=](const Tensor& grad) -> Tensors {
    return {rate == 0 && grad.scalar_type() == type ? grad : run_pass(grad.contiguous(), {}, key, rate, type), grad};
  });
}

}  // namespace trainctl::kernels
#endif
