#include "kernels/cpu/pointwise/rope.h"

#include <ATen/ops/addcmul.h>
#include <ATen/ops/cat.h>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise/rope.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

/// All the heads of one position. `direction` is 1 or -1.
HWY_FLATTEN void rotate_row(int64_t size, int64_t head_width, int64_t pairs, const float* cosines, const float* sines,
                            float direction, Elements input, Elements output) {
  for (int64_t head = 0; head < size; head += head_width) {
    for_vectors(pairs, [&](int64_t at, auto extent) HWY_ATTR {
      const Vector cosine = load(cosines, at, extent);
      const Vector sine = times(direction, load(sines, at, extent));
      const Vector x = load(input, head + at, extent);
      const Vector y = load(input, head + pairs + at, extent);
      store(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), output, head + at, extent);
      store(hn::MulAdd(x, sine, hn::Mul(y, cosine)), output, head + pairs + at, extent);
    });
    const int64_t rest = head + (2 * pairs);
    for_vectors(head_width - (2 * pairs), [&](int64_t at, auto extent) HWY_ATTR {
      store(load(input, rest + at, extent), output, rest + at, extent);
    });
  }
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {
namespace {

HWY_EXPORT(rotate_row);

Tensor rotated(const Tensor& input, std::int64_t head_width, const RopeTables& tables, float direction) {
  const std::int64_t size = input.size(-1);
  const std::int64_t channels = tables.cosines.size(-1);
  const std::int64_t pairs = channels / 2;
  const std::int64_t table_rows = tables.cosines.numel() / channels;
  const Tensor dense = input.contiguous();
  Tensor output = empty_of(input.scalar_type(), input.sizes());
  const Elements from = elements(dense);
  const Elements to = elements(output);
  const float* const cosines = floats(tables.cosines) + pairs;
  const float* const sines = floats(tables.sines) + pairs;
  run_parts(parts_for(input.numel()), input.numel() / size, [&](Part part) {
    for (std::int64_t row = part.begin; row < part.end; ++row) {
      const std::int64_t angles = row % table_rows * channels;
      HWY_DYNAMIC_DISPATCH(rotate_row)(size, head_width, pairs, cosines + angles, sines + angles, direction,
                                       from + (row * size), to + (row * size));
    }
  });
  return output;
}

/// It computes in float32, and rounds once to the input's type.
Tensor plain_rotated(const Tensor& heads, const RopeTables& tables, double direction) {
  const NoAutocast exact;
  const Tensor x = heads.tensor_data();
  Tensor result = x.new_empty(x.sizes());
  return at::addcmul_out(result, x.mul(tables.cosines), x.roll(x.size(-1) / 2, -1), tables.sines, direction);
}

/// Of [..., heads, rotated channels].
Tensor plain_whole_heads(const Tensor& heads, const RopeTables& tables) {
  if (heads.is_cpu()) return heads.mul(tables.cosines).addcmul(heads.roll(heads.size(-1) / 2, -1), tables.sines);
  // A rotation's gradient is the rotation back, which takes fewer launches than autograd's.
  return with_gradient("trainctl::rope_backward", plain_rotated(heads, tables, 1), {heads},
                       [tables](const Tensor& grad) -> Tensors { return {plain_rotated(grad, tables, -1)}; });
}

}  // namespace

Tensor plain_rope(const Tensor& input, std::int64_t head_width, const RopeTables& tables) {
  const Tensor heads = input.unflatten(-1, {-1, head_width});
  const std::int64_t channels = tables.cosines.size(-1);
  if (channels == head_width) return plain_whole_heads(heads, tables).flatten(-2);
  const std::vector<Tensor> parts = heads.split_with_sizes({channels, head_width - channels}, -1);
  return at::cat({plain_whole_heads(parts[0], tables), parts[1]}, -1).flatten(-2);
}

Tensor rope(const Tensor& input, std::int64_t head_width, const RopeTables& tables) {
  const auto fits = [](const Tensor& table) { return is_tunable_float(table) && table.is_contiguous(); };
  if (!is_tunable(input) || input.numel() == 0 || input.size(-1) % head_width != 0 || !fits(tables.cosines) ||
      !fits(tables.sines)) {
    return plain_rope(input, head_width, tables);
  }
  const Span span(Work::kernel, "trainctl::rope");
  return with_gradient(
      "trainctl::rope_backward", rotated(input.tensor_data(), head_width, tables, 1), {input},
      [head_width, tables](const Tensor& grad) -> Tensors { return {rotated(grad, head_width, tables, -1)}; });
}

}  // namespace trainctl::kernels
#endif
