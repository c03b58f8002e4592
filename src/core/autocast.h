#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include "core/batch.h"

namespace trainctl {

/// While it lives, this thread's operators on the device choose between float32 and `lower_type` by autocast's lists.
/// float32 turns that off.
class Autocast {
 public:
  Autocast(at::DeviceType device, at::ScalarType lower_type);
  Autocast(Autocast&&) = delete;
  ~Autocast();

  /// The lower type that is in force, or float32.
  static at::ScalarType type_on(at::DeviceType device);

  /// The lower type that a GPU's products are sure to take. Nothing on the CPU, in float32, or under a policy's lists.
  static std::optional<at::ScalarType> gpu_matmul_type(at::Device device);

  /// Whether a policy's lists are laid over autocast's own.
  static inline bool has_lists = false;

 private:
  at::DeviceType device_;
  at::ScalarType outer_type_;
};

/// For arithmetic that is no part of the model, such as positions. No list applies to it.
struct NoAutocast {
  c10::impl::ExcludeDispatchKeyGuard excluded{c10::autocast_dispatch_keyset};
};

/// As float32 if it is one of the lower types.
inline Tensor widened(const Tensor& tensor) {
  const NoAutocast plain;
  return c10::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

}  // namespace trainctl
