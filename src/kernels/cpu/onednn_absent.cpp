#include <stdexcept>

#include "kernels/cpu/onednn.h"

namespace trainctl::kernels::onednn {
namespace {

[[noreturn]] void absent() { throw std::logic_error("this build has no oneDNN"); }

}  // namespace

bool is_available() { return false; }

BfloatUnit bfloat_unit() { return BfloatUnit::none; }

Tensor matmul(const Tensor& /*a*/, const Tensor& /*b*/, const Tensor& /*bias*/, bool /*relu*/,
              at::ScalarType /*type*/) {
  absent();
}
Tensor conv_forward(const Tensor& /*input*/, const Tensor& /*weight*/, const Tensor& /*bias*/,
                    ConvGeometry /*geometry*/, bool /*relu*/) {
  absent();
}
Tensor conv_input_gradient(const Tensor& /*grad*/, const Tensor& /*input*/, const Tensor& /*weight*/,
                           ConvGeometry /*geometry*/) {
  absent();
}
Tensor conv_weight_gradient(const Tensor& /*grad*/, const Tensor& /*input*/, const Tensor& /*weight*/,
                            ConvGeometry /*geometry*/) {
  absent();
}

}  // namespace trainctl::kernels::onednn
