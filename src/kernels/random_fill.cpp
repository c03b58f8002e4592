#include "kernels/random_fill.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include <mutex>

#include "kernels/cpu/threads.h"
#include "kernels/cpu/vectorized.h"

namespace trainctl::kernels {
namespace {

Tensor draw(at::IntArrayRef shape, c10::function_ref<void(Part, float*)> fill) {
  Tensor values = empty_floats(shape);
  run_parts(parts_for(values.numel()), values.numel(), [&](Part part) { fill(part, floats(values)); });
  return values;
}

TensorSource draws(auto value_at) {
  return {at::kFloat, [value_at](std::int64_t first, std::int64_t count) {
            return draw({count}, [&](Part part, float* values) {
              for (std::int64_t i = part.begin; i < part.end; ++i) values[i] = static_cast<float>(value_at(first + i));
            });
          }};
}

TRAINCTL_VECTORIZED void fill_mask(Part part, RandomKey key, float rate, float* mask) {
  const float kept = 1 / (1 - rate);
  for (std::int64_t i = part.begin; i < part.end; ++i) mask[i] = key.uniform(i) < rate ? 0 : kept;
}

}  // namespace

TensorSource uniform_source(RandomKey key, double low, double high) {
  return draws([=](std::int64_t i) { return low + ((high - low) * key.uniform(i)); });
}

void fill_uniform(const Tensor& tensor, RandomKey key, double low, double high) {
  assign(tensor, uniform_source(key, low, high));
}

void fill_normal(const Tensor& tensor, RandomKey key, double stddev) {
  assign(tensor, draws([=](std::int64_t i) { return stddev * key.normal(i); }));
}

Tensor dropout_mask(at::IntArrayRef shape, RandomKey key, double rate, at::Device device) {
  if (!device.is_cpu()) {
    seed_library(device, key);
    return at::empty(shape, at::TensorOptions(device)).bernoulli_(1 - rate).mul_(rate < 1 ? 1 / (1 - rate) : 0);
  }
  return draw(shape, [&](Part part, float* mask) { fill_mask(part, key, static_cast<float>(rate), mask); });
}

void seed_library(at::Device device, RandomKey key) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(key.bits(0));
}

}  // namespace trainctl::kernels
