#include "nn/layers/blur.h"

#include <ATen/ops/conv2d.h>

#include "base/text.h"

namespace trainctl {

std::string Blur::python() const { return cat("Blur(", stride, ')'); }

Tensors Blur::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor& x = inputs[0];
  const Tensor taps = x.new_full({3}, 0.25);
  taps[1].fill_(0.5);
  return {at::conv2d(x.contiguous(at::MemoryFormat::ChannelsLast), taps.outer(taps).repeat({x.size(1), 1, 1, 1}), {},
                     stride, at::IntArrayRef{1}, 1, x.size(1))};
}

}  // namespace trainctl
