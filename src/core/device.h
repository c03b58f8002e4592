#pragma once

#include <c10/core/Event.h>

#include <exception>
#include <optional>
#include <vector>

#include "core/batch.h"

namespace trainctl {

// What keeps a GPU busy: nothing here makes the host wait for it, except `LateNumbers::get` and `wait_for_device`. On
// the CPU all of it is free.

/// The tensor on that device. Undefined ones stay so.
Tensor moved_to(const Tensor& tensor, at::Device device);
inline Tensor to_device_of(const Tensor& tensor, const Tensor& other) { return moved_to(tensor, other.device()); }

/// With indices that are on the host. It is an object, so that a call never finds ATen's function of this name.
inline constexpr auto index_select = [](const Tensor& tensor, std::int64_t axis, const Tensor& indices) {
  return tensor.index_select(axis, to_device_of(indices, tensor));
};

/// Copies the batch's inputs of floats to the device while that computes. Ids, targets and side inputs stay on the
/// host, where they are counted and checked. Whoever computes with them takes a copy.
void upload_inputs(Batch& batch, at::Device device);
/// Puts those inputs in memory that the device can read on its own.
void pin_inputs(Batch& batch);

/// Single numbers on their way to the host.
class LateNumbers {
 public:
  explicit LateNumbers(Tensors numbers);
  /// Waits for the work that was queued before them, and for none that came after.
  std::vector<double> get() const;

 private:
  Tensors copies_;
  std::optional<c10::Event> arrival_;
};

/// From compute capability 8.0 on, a GPU has both. They start CUDA.
bool gpu_has_bf16();
inline bool gpu_has_flash_attention() { return gpu_has_bf16(); }

/// Whether cuDNN may time its methods on each new shape, which pays only for shapes that stay. A deterministic run
/// never does.
void allow_convolution_timing(bool is_allowed);

/// Rounds up to a multiple of 16, and to so many sizes for each doubling. A GPU's libraries plan anew for each size,
/// and its allocator keeps a block of each.
std::int64_t bucketed_size(std::int64_t size, std::int64_t sizes_per_doubling);

/// For timers. It returns when all that is queued has been done.
void wait_for_device(at::Device device);

bool is_out_of_memory(const std::exception_ptr& failure);

}  // namespace trainctl
