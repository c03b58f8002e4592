#include "nn/layers/ensemble_layers.h"

#include <ATen/ops/baddbmm.h>

#include <cmath>

#include "core/autocast.h"
#include "kernels/random_fill.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

EnsembleInput::EnsembleInput(std::int64_t members, std::int64_t width) : weight_(new_parameter({members, width})) {}

std::string EnsembleInput::python() const { return cat("EnsembleInput(", weight_.size(0), ", ", weight_.size(1), ')'); }

Tensors EnsembleInput::forward(const Tensors& inputs, const Context& /*context*/) {
  return {weight_.unsqueeze(1).mul(inputs[0]).flatten(0, 1)};
}

void EnsembleInput::initialize(RandomKey key) { kernels::fill_normal(weight_, key, 1); }

EnsembleOutput::EnsembleOutput(std::int64_t members, std::int64_t inputs, std::int64_t outputs)
    : members_(members),
      weight_(new_parameter({members * outputs, inputs})),
      bias_(new_parameter({members * outputs})) {}

std::string EnsembleOutput::python() const {
  return cat("EnsembleOutput(", members_, ", ", weight_.size(1), ", ", weight_.size(0) / members_, ')');
}

Tensors EnsembleOutput::forward(const Tensors& inputs, const Context& context) {
  const Tensor rows = inputs[0].unflatten(0, {members_, inputs[0].size(0) / members_});
  const Tensor matrices = weight_.unflatten(0, {members_, -1}).transpose(1, 2);
  const Tensor outputs = at::baddbmm(bias_.view({members_, 1, -1}), rows, matrices);
  return {context.mode == Mode::train ? outputs.flatten(0, 1) : widened(outputs).mean(0)};
}

void EnsembleOutput::initialize(RandomKey key) {
  const double bound = 1 / std::sqrt(static_cast<double>(weight_.size(1)));
  kernels::fill_uniform(weight_, key, -bound, bound);
  bias_.tensor_data().zero_();
}

}  // namespace trainctl
