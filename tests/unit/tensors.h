#pragma once

#include <ATen/ops/empty.h>

#include "kernels/random_fill.h"

namespace trainctl::test {

inline Tensor normal(at::IntArrayRef shape, RandomKey key) {
  const Tensor tensor = at::empty(shape);
  kernels::fill_normal(tensor, key, 1);
  return tensor;
}

/// The largest difference, as a share of the largest expected value or of 1. NaN if the shapes differ.
inline double distance(const Tensor& actual, const Tensor& expected) {
  if (actual.sizes() != expected.sizes()) return std::nan("");
  const Tensor exact = expected.detach().to(at::kDouble);
  return actual.detach().to(at::kDouble).sub(exact).abs().max().item<double>() /
         std::max(1.0, exact.abs().max().item<double>());
}

}  // namespace trainctl::test
