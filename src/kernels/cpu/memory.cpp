#include "kernels/cpu/memory.h"

#include <ATen/EmptyTensor.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "kernels/cpu/threads.h"
#include "kernels/cpu/vector_targets.h"
// Highway compiles this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/memory.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vectors_inl.h"

HWY_BEFORE_NAMESPACE();
namespace trainctl::kernels::HWY_NAMESPACE {
namespace {

using namespace vectors::HWY_NAMESPACE;

HWY_FLATTEN void convert(int64_t size, Elements from, Elements to) {
  for_vectors(size, [&](int64_t at, auto extent) HWY_ATTR { store(load(from, at, extent), to, at, extent); });
}

}  // namespace
}  // namespace trainctl::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace trainctl::kernels {

namespace {

HWY_EXPORT(convert);

/// Passes over megabytes of activations miss the TLB every 4 KiB, which costs most in a virtual machine. Where Linux
/// gives huge pages only on request, this asks for them for what the heap has grown by.
Tensor on_huge_pages(Tensor fresh) {
  static std::atomic<char*> advised = static_cast<char*>(sbrk(0));
  auto* const end = static_cast<char*>(sbrk(0));
  if (end == advised.load(std::memory_order_relaxed)) return fresh;
  char* start = advised.exchange(end);
  start -= reinterpret_cast<std::uintptr_t>(start) % static_cast<std::uintptr_t>(getpagesize());
  if (start < end) madvise(start, static_cast<std::size_t>(end - start), MADV_HUGEPAGE);
  return fresh;
}

}  // namespace

Tensor empty_of(at::ScalarType type, at::IntArrayRef shape, at::MemoryFormat format) {
  return on_huge_pages(at::detail::empty_cpu(shape, type, false, format));
}

Tensor copy_of(const float* values, at::IntArrayRef shape) {
  Tensor copy = empty_floats(shape);
  std::copy_n(values, copy.numel(), floats(copy));
  return copy;
}

Tensor another_like(const Tensor& tensor) {
  return on_huge_pages(at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type()));
}

Tensor spare_like(const Tensor& tensor) {
  // Memory that LibTorch did not allocate, such as a mapped file, has an owner that it cannot count.
  const bool is_spare = tensor.use_count() == 1 && tensor.storage().use_count() == 1 && tensor.storage().resizable();
  return is_spare ? tensor : another_like(tensor);
}

Tensor converted(const Tensor& tensor, at::ScalarType type) {
  if (!tensor.defined() || tensor.scalar_type() == type) return tensor;
  Tensor result = on_huge_pages(at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), type));
  run_parts(parts_for(tensor.numel()), tensor.numel(), [&](Part part) {
    HWY_DYNAMIC_DISPATCH(convert)(part.end - part.begin, elements(tensor) + part.begin, elements(result) + part.begin);
  });
  return result;
}

}  // namespace trainctl::kernels
#endif
