#pragma once

#include <vector>

#include "core/model.h"
#include "core/snapshot.h"

namespace trainctl {

/// Copies of what a forward pass changes, such as batch norm's statistics, for when that pass must not count.
class SavedBuffers : public Snapshot {
 public:
  explicit SavedBuffers(const TensorStore& tensors) : Snapshot(buffers_among(tensors)) {}

 private:
  static std::vector<Tensor> buffers_among(const TensorStore& tensors) {
    std::vector<Tensor> buffers;
    for (const StoreEntry& entry : tensors) {
      if (!entry.is_parameter && entry.in_state_dict) buffers.push_back(entry.tensor);
    }
    return buffers;
  }
};

}  // namespace trainctl
