#pragma once

#include <hwy/aligned_allocator.h>

#include "core/batch.h"
#include "kernels/cpu/elements.h"

namespace trainctl::kernels {

/// A vector that straddles two cache lines takes twice as long to load.
using AlignedFloats = hwy::AlignedVector<float>;

inline constexpr auto channels_last = at::MemoryFormat::ChannelsLast;

// Both are null for an undefined tensor.
inline float* floats(const Tensor& tensor) { return tensor.defined() ? tensor.data_ptr<float>() : nullptr; }
inline Elements elements(const Tensor& tensor) {
  return tensor.defined() ? Elements(tensor.data_ptr(), tensor.scalar_type() == at::kBFloat16) : Elements();
}

/// Uninitialised memory, without a trip through the dispatcher.
Tensor empty_of(at::ScalarType type, at::IntArrayRef shape, at::MemoryFormat format = at::MemoryFormat::Contiguous);
inline Tensor empty_floats(at::IntArrayRef shape, at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return empty_of(at::kFloat, shape, format);
}
Tensor copy_of(const float* values, at::IntArrayRef shape);

// These take tensors without gaps or overlaps, and keep their strides.

Tensor another_like(const Tensor& tensor);
/// The tensor itself if nothing else holds its memory, and otherwise another. Writing where a pass has just read spares
/// the cache a fetch.
Tensor spare_like(const Tensor& tensor);
/// Between float32 and bfloat16. One that is undefined or has that type is returned as it is.
Tensor converted(const Tensor& tensor, at::ScalarType type);
/// Float32 values that `type` can hold.
inline Tensor rounded(const Tensor& tensor, at::ScalarType type) {
  return converted(converted(tensor, type), at::kFloat);
}

}  // namespace trainctl::kernels
