#include <ATen/core/Tensor.h>

#include <limits>

#include "cuda_kernels.h"

namespace trainctl::simulated {
namespace {

using at::Tensor;

Tensor floats_of(const c10::IValue& value) { return value.toTensor().to(at::kFloat); }
Tensor as_type_of(const Tensor& result, const c10::IValue& like) { return result.to(like.toTensor().scalar_type()); }

Results rms_norm(Arguments arguments) {
  TORCH_CHECK(arguments[1].toIntList().size() == 1, "only the last dimension is simulated");
  const Tensor x = floats_of(arguments[0]);
  const double eps = arguments[3].toOptional<double>().value_or(std::numeric_limits<float>::epsilon());
  const Tensor inverse_rms = x.square().mean(-1, true).add(eps).rsqrt();
  return {as_type_of(x.mul(inverse_rms).mul(floats_of(arguments[2])), arguments[0]), inverse_rms};
}

Results rms_norm_backward(Arguments arguments) {
  const Tensor grad = floats_of(arguments[0]);
  const Tensor inverse_rms = arguments[3].toTensor();
  const Tensor unit = floats_of(arguments[1]).mul(inverse_rms);
  const Tensor weighted = grad.mul(floats_of(arguments[4]));
  const Tensor of_input = weighted.sub(unit.mul(weighted.mul(unit).mean(-1, true))).mul(inverse_rms);
  const Tensor of_weight = grad.mul(unit).reshape({-1, unit.size(-1)}).sum(0);
  return {as_type_of(of_input, arguments[1]), as_type_of(of_weight, arguments[4])};
}

Tensor by_channel(const c10::IValue& value) {
  TORCH_CHECK(value.toTensor().scalar_type() == at::kFloat && value.toTensor().dim() == 1,
              "batch norm's statistics must be vectors of float32");
  return value.toTensor().view({1, -1, 1, 1});
}

Tensor images_of(const c10::IValue& value) {
  const Tensor& images = value.toTensor();
  TORCH_CHECK(images.is_contiguous() || images.is_contiguous(at::MemoryFormat::ChannelsLast),
              "batch norm's images must have no gaps");
  return floats_of(value);
}

Results batch_norm_elemt(Arguments arguments) {
  const Tensor unit = images_of(arguments[0]).sub(by_channel(arguments[3])).mul(by_channel(arguments[4]));
  return {as_type_of(unit.mul(by_channel(arguments[1])).add(by_channel(arguments[2])), arguments[0])};
}

Results batch_norm_backward_reduce(Arguments arguments) {
  const Tensor grad = images_of(arguments[0]);
  const Tensor sum = grad.sum({0, 2, 3});
  const Tensor centred_sum = grad.mul(images_of(arguments[1]).sub(by_channel(arguments[2]))).sum({0, 2, 3});
  return {sum, centred_sum, centred_sum.mul(arguments[3].toTensor()), sum.clone()};
}

Results batch_norm_backward_elemt(Arguments arguments) {
  TORCH_CHECK(arguments[7].toTensor().scalar_type() == at::kInt, "the counts must be int32");
  const Tensor count = arguments[7].toTensor().sum();
  const Tensor inverse_std = by_channel(arguments[3]);
  const Tensor slope = by_channel(arguments[6]).mul(inverse_std.square()).div(count);
  const Tensor centred = images_of(arguments[1]).sub(by_channel(arguments[2]));
  const Tensor residual = images_of(arguments[0]).sub(by_channel(arguments[5]).div(count)).sub(centred.mul(slope));
  return {as_type_of(residual.mul(inverse_std).mul(by_channel(arguments[4])), arguments[1])};
}

/// The CPU's kernel gives these in the input's type, and CUDA's in float32.
Results batch_norm_update_stats(Arguments arguments) {
  TORCH_CHECK(!optional_tensor(arguments[1]).defined(), "running statistics are not simulated");
  const Tensor images = images_of(arguments[0]);
  return {images.mean({0, 2, 3}), images.var({0, 2, 3}, false)};
}

}  // namespace

CudaKernels norm_kernels() {
  return {{"aten::_fused_rms_norm", rms_norm},
          {"aten::_fused_rms_norm_backward", rms_norm_backward},
          {"aten::batch_norm_elemt", batch_norm_elemt},
          {"aten::batch_norm_backward_reduce", batch_norm_backward_reduce},
          {"aten::batch_norm_backward_elemt", batch_norm_backward_elemt},
          {"aten::batch_norm_update_stats", batch_norm_update_stats}};
}

}  // namespace trainctl::simulated
