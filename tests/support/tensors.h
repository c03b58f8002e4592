#pragma once

#include <ATen/ops/empty.h>
#include <c10/util/Logging.h>

#include <catch2/catch_test_macros.hpp>

#include "kernels/random_fill.h"

// LibTorch has a CHECK of its own, which aborts. This puts Catch2's back.
#undef CHECK
#define CHECK(...) INTERNAL_CATCH_TEST("CHECK", Catch::ResultDisposition::ContinueOnFailure, __VA_ARGS__)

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
