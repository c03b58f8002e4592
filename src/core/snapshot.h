#pragma once

#include <vector>

#include "core/batch.h"

namespace trainctl {

/// The values that tensors have now, to be put back later. It takes a few launches, however many tensors there are.
class Snapshot {
 public:
  explicit Snapshot(const std::vector<Tensor>& tensors);

  void restore() const;
  /// `condition` is on the device, and is not waited for.
  void restore_if(const Tensor& condition) const;

 private:
  /// Tensors of one type and device.
  struct Group {
    std::vector<Tensor> tensors;
    Tensor saved;

    Tensor flattened() const;
    void fill_from(const Tensor& flat) const;
  };

  std::vector<Group> groups_;
};

}  // namespace trainctl
