#pragma once

#include <functional>

#include "distributed/comm/group.h"

namespace trainctl {

/// Tensors between the stages of a pipeline. Each message needs a tag of its own while it is under way.
///
/// A header with their shapes and types goes ahead from host to host, so it waits for no GPU. Tensors on a GPU follow
/// through NCCL.
class StageLink {
 public:
  /// Waits for a message that is under way.
  using Arrival = std::function<Tensors()>;

  explicit StageLink(dist::Group stages) : stages_(stages) {}

  /// Whether both ends must take all messages in the same order, because NCCL ignores tags.
  bool is_ordered() const { return stages_.reaches(at::kCUDA); }

  /// Whether they need a gradient goes along. Undefined ones stay so.
  [[nodiscard]] dist::Pending send(const Tensors& tensors, std::int64_t stage, std::int64_t tag) const;
  [[nodiscard]] Arrival receive(std::int64_t stage, std::int64_t tag) const;

 private:
  dist::Group stages_;
};

}  // namespace trainctl
