#pragma once

#include "kernels/cpu/vector_targets.h"
// It must come after that.
#include <hwy/highway.h>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <cmath>

#include "core/autocast.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {

inline constexpr double tolerance = 2e-5;

/// Seeded sizes, switches and tensors for one example.
class Draws {
 public:
  /// Its tensors are float32, with values that `type` can hold.
  explicit Draws(std::int64_t seed, at::ScalarType type = at::kFloat) : key_(seed), type_(type) {}

  std::int64_t size(std::int64_t least, std::int64_t most) { return least + key_.below(count_++, most - least + 1); }
  bool coin() { return size(0, 1) == 1; }
  Tensor tensor(at::IntArrayRef shape) { return normal(shape, key_.with(count_++)).to(type_).to(at::kFloat); }
  /// A layer's input: it has the type, and is sometimes large.
  Tensor input(at::IntArrayRef shape) { return tensor(shape).mul(size(0, 4) == 0 ? 0x1p30 : 1).to(type_); }
  Tensor maybe(at::IntArrayRef shape) { return coin() ? tensor(shape) : Tensor(); }
  at::ScalarType type() const { return type_; }

 private:
  RandomKey key_;
  at::ScalarType type_;
  std::int64_t count_ = 0;
};

/// Makes Highway's kernels use one instruction set.
struct OnlyTarget {
  explicit OnlyTarget(std::int64_t target) : name(hwy::TargetName(target)) { hwy::SetSupportedTargetsForTest(target); }
  OnlyTarget(OnlyTarget&&) = delete;
  ~OnlyTarget() { hwy::SetSupportedTargetsForTest(0); }
  std::string name;
};

/// Runs that many examples in float32 and in bfloat16, on each instruction set that this machine has.
inline void for_examples(std::int64_t count, const std::function<void(Draws&)>& example) {
  for (const std::int64_t instructions : hwy::SupportedAndGeneratedTargets()) {
    const OnlyTarget target(instructions);
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      for (std::int64_t seed = 0; seed < count; ++seed) {
        CAPTURE(target.name, c10::toString(type), seed);
        Draws draw(seed, type);
        example(draw);
      }
    }
  }
}

using Kernel = std::function<Tensor(const Tensors&)>;

/// Compares the value and every gradient of a kernel with those of its twin in float64. If the first input is bfloat16,
/// the kernel runs under autocast and may be off by a few roundings to that.
inline void check_twins(const Kernel& tuned, const Kernel& plain, const Tensors& inputs, double limit = tolerance) {
  const at::ScalarType type = inputs[0].scalar_type();
  if (type == at::kBFloat16) limit = std::max(limit, 0x1p-7);
  Tensors own;
  Tensors doubles;
  for (const Tensor& input : inputs) {
    own.push_back(input.defined() ? input.clone().requires_grad_() : input);
    doubles.push_back(input.defined() ? input.to(at::kDouble).requires_grad_() : input);
  }
  const Tensor actual = [&] {
    const Autocast precision(at::kCPU, type);
    return tuned(own);
  }();
  const Tensor expected = plain(doubles);
  REQUIRE(distance(actual, expected) < limit);
  // Where rounding decides which side of a ReLU a value falls on, the gradient is anyone's guess.
  const Tensor upstream = normal(actual.sizes(), RandomKey(7)).mul(actual.eq(0).eq(expected.eq(0))).to(type);
  actual.backward(upstream.to(actual.scalar_type()));
  expected.backward(upstream.to(at::kDouble));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    CAPTURE(i);
    if (!inputs[i].defined()) continue;
    CHECK(distance(own[i].grad(), doubles[i].grad()) < limit);
    CHECK(own[i].equal(inputs[i]));
  }
}

/// With one NaN in the first input, the kernel has NaN just where its twin does.
inline void check_nan(const Kernel& tuned, const Kernel& plain, Tensors inputs, Draws& draw) {
  inputs[0] = inputs[0].contiguous().clone();
  inputs[0].view(-1)[draw.size(0, inputs[0].numel() - 1)].fill_(std::nan(""));
  Tensors doubles;
  for (const Tensor& input : inputs) doubles.push_back(input.defined() ? input.to(at::kDouble) : input);
  const Tensor expected = plain(doubles).isnan();
  const Autocast precision(at::kCPU, draw.type());
  CHECK(tuned(inputs).isnan().equal(expected));
}

inline void check_twins_and_nan(const Kernel& tuned, const Kernel& plain, const Tensors& inputs, Draws& draw,
                                double limit = tolerance) {
  check_twins(tuned, plain, inputs, limit);
  check_nan(tuned, plain, inputs, draw);
}

}  // namespace trainctl::test
