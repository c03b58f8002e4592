#include "kernels/cpu/norm/row_norm.h"

#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include <cmath>
#include <memory>

#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm/row_norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

HWY_INLINE float mean_of(int64_t size, const auto& term) {
  Vector sum = hn::Zero(singles);
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR { sum = hn::Add(sum, within(term(at, extent), extent)); });
  return hn::ReduceSum(singles, sum) / static_cast<float>(size);
}

/// `moments` gets each row's mean and inverse spread. A row that is not `centred` counts as having a mean of 0.
HWY_FLATTEN void normalise_rows(Range rows, int64_t width, bool centred, float eps, Elements input, const float* weight,
                                const float* bias, float* moments, Elements output) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Elements x = input + (row * width);
    const float mean =
        centred ? mean_of(width, [&](int64_t at, auto extent) HWY_ATTR { return load(x, at, extent); }) : 0;
    const auto offset = [&](int64_t at, auto extent) HWY_ATTR { return hn::Sub(load(x, at, extent), all(mean)); };
    const float variance = mean_of(
        width, [&](int64_t at, auto extent) HWY_ATTR { return hn::Mul(offset(at, extent), offset(at, extent)); });
    const float scale = 1 / std::sqrt(variance + eps);
    moments[2 * row] = mean;
    moments[(2 * row) + 1] = scale;
    for_vectors(width, [&](int64_t at, auto extent) HWY_ATTR {
      store(hn::MulAdd(times(scale, offset(at, extent)), load(weight, at, extent),
                       bias != nullptr ? load(bias, at, extent) : hn::Zero(singles)),
            output, (row * width) + at, extent);
    });
  }
}

/// Adds the weight's gradient to `sums`, and the bias's to those that follow.
HWY_FLATTEN void normalise_rows_backward(Range rows, int64_t width, bool centred, Elements input, const float* weight,
                                         const float* moments, Elements grad, float* sums, Elements input_grad) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t first = row * width;
    const float mean = moments[2 * row];
    const float scale = moments[(2 * row) + 1];
    const auto normalised = [&](int64_t at, auto extent) HWY_ATTR {
      return within(times(scale, hn::Sub(load(input, first + at, extent), all(mean))), extent);
    };
    Vector sum = hn::Zero(singles);
    const float agreement = mean_of(width, [&](int64_t at, auto extent) HWY_ATTR {
      const Vector gradient = load(grad, first + at, extent);
      const Vector product = hn::Mul(gradient, normalised(at, extent));
      add_to(product, sums, at, extent);
      add_to(gradient, sums, width + at, extent);
      sum = hn::MulAdd(gradient, load(weight, at, extent), sum);
      return hn::Mul(product, load(weight, at, extent));
    });
    const float drift = centred ? hn::ReduceSum(singles, sum) / static_cast<float>(width) : 0;
    for_vectors(width, [&](int64_t at, auto extent) HWY_ATTR {
      const Vector gradient = hn::MulSub(load(grad, first + at, extent), load(weight, at, extent), all(drift));
      store(times(scale, plus(gradient, -agreement, normalised(at, extent))), input_grad, first + at, extent);
    });
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(normalise_rows);
HWY_EXPORT(normalise_rows_backward);

bool suits(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const auto fits = [&](const Tensor& vector) {
    return is_tunable_float(vector) && vector.dim() == 1 && vector.is_contiguous() && vector.size(0) == input.size(-1);
  };
  return is_tunable(input) && input.dim() > 0 && input.numel() > 0 && fits(weight) && (!bias.defined() || fits(bias));
}

/// The backward pass and `again` share one, so that its input has one holder and can be written over.
struct RowNorm {
  Tensor x;
  Tensor weight;
  Tensor bias;
  float eps;
  bool centred;
  std::int64_t width = weight.size(0);
  std::int64_t rows = x.numel() / width;
  Tensor moments = empty_floats({rows, 2});

  Tensor output() const {
    Tensor result = another_like(x);
    run_parts(parts_for(x.numel()), rows, [&](Part part) {
      HWY_DYNAMIC_DISPATCH(normalise_rows)({part.begin, part.end}, width, centred, eps, elements(x), floats(weight),
                                           floats(bias), floats(moments), elements(result));
    });
    return result;
  }

  Tensors gradients(const Tensor& incoming) const {
    const Tensor grad = incoming.contiguous();
    const Tensor input_grad = spare_like(x);
    const Tensor sums = sum_over_parts(parts_for(x.numel()), rows, 2 * width, [&](Part part, float* own) {
      HWY_DYNAMIC_DISPATCH(normalise_rows_backward)({part.begin, part.end}, width, centred, elements(x), floats(weight),
                                                    floats(moments), elements(grad), own, elements(input_grad));
    });
    return {input_grad, copy_of(floats(sums), {width}), copy_of(floats(sums) + width, {width})};
  }
};

Tensor normalise(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps, bool centred) {
  const auto norm = std::make_shared<const RowNorm>(RowNorm{.x = input.tensor_data().contiguous(),
                                                            .weight = weight,
                                                            .bias = bias,
                                                            .eps = static_cast<float>(eps),
                                                            .centred = centred});
  return with_gradient(
      centred ? "trainctl::layer_norm_backward" : "trainctl::rms_norm_backward", norm->output(), {input, weight, bias},
      [norm](const Tensor& grad) { return norm->gradients(grad); }, [norm] { return norm->output(); });
}

}  // namespace

Tensor plain_layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
  return at::layer_norm(input, weight.sizes(), weight, bias, eps);
}

Tensor layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps) {
  if (!suits(input, weight, bias)) return plain_layer_norm(input, weight, bias, eps);
  const Span span(Work::kernel, "trainctl::layer_norm");
  return normalise(input, weight, bias, eps, true);
}

Tensor plain_rms_norm(const Tensor& input, const Tensor& weight, double eps) {
  return at::rms_norm(input, weight.sizes(), weight, eps);
}

Tensor rms_norm(const Tensor& input, const Tensor& weight, double eps) {
  if (!suits(input, weight, {})) return plain_rms_norm(input, weight, eps);
  const Span span(Work::kernel, "trainctl::rms_norm");
  return normalise(input, weight, {}, eps, false);
}

}  // namespace trainctl::kernels
#endif
