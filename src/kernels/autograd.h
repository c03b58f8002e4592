#pragma once

#include <ATen/core/grad_mode.h>

#include <functional>

#include "base/trace.h"
#include "core/batch.h"

namespace trainctl::kernels {

/// From the output's gradient to one gradient for each input; undefined where an input needs none.
using Backward = std::function<Tensors(const Tensor& grad)>;

/// Gives a tensor's values to the backward pass.
using Recompute = std::function<Tensor()>;

inline bool needs_gradient(const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); }

/// oneDNN's fused ReLU turns NaN into 0. That is safe only where the weight's gradient will show the NaN.
inline bool may_hide_nan(const Tensor& weight) { return at::GradMode::is_enabled() && weight.requires_grad(); }

/// Tells autograd that `output` was computed from `inputs`, some of which may be undefined. `backward` may hold on to
/// `output` itself: the result is another handle on the same memory, so no cycle forms. Nothing may change the result
/// in place. `name` is that of `backward` in a trace. A kernel gives `again` if it can compute `output` once more,
/// cheaply, from what `backward` holds anyway.
Tensor with_gradient(const char* name, const Tensor& output, const Tensors& inputs, Backward backward,
                     Recompute again = {});

/// For `prepared`, which is `input` in the type and layout that a kernel takes. It spares the memory where it can.
Recompute kept(const Tensor& input, const Tensor& prepared);

/// The gradient of `output`, weighted by `grad`, for each of `inputs`. No tensor's own gradient changes.
Tensors gradients_for(const Tensor& output, const Tensor& grad, const Tensors& inputs);

}  // namespace trainctl::kernels
