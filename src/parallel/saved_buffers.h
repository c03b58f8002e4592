#pragma once

#include <utility>
#include <vector>

#include "core/model.h"

namespace trainctl {

/// Copies of what a forward pass changes, such as batch norm's statistics, for when that pass must not count.
class SavedBuffers {
 public:
  explicit SavedBuffers(const TensorStore& tensors) {
    for (const StoreEntry& entry : tensors) {
      if (!entry.is_parameter && entry.in_state_dict) buffers_.emplace_back(entry.tensor, entry.tensor.clone());
    }
  }

  void restore() const {
    for (const auto& [buffer, original] : buffers_) buffer.copy_(original);
  }
  /// `condition` is on the device, and is not waited for.
  void restore_if(const Tensor& condition) const {
    for (const auto& [buffer, original] : buffers_) buffer.copy_(original.where(condition, buffer));
  }

 private:
  std::vector<std::pair<Tensor, Tensor>> buffers_;
};

}  // namespace trainctl
