#pragma once

#include "distributed/group.h"

namespace trainctl {

/// Tensors between the stages of a pipeline. Each message needs a tag of its own while it is under way.
class StageLink {
 public:
  explicit StageLink(dist::Group stages) : stages_(stages) {}

  /// Their shapes and types go along, and whether they need a gradient. Undefined ones stay so.
  [[nodiscard]] dist::Pending send(const Tensors& tensors, std::int64_t stage, std::int64_t tag) const;
  Tensors receive(std::int64_t stage, std::int64_t tag) const;

 private:
  dist::Group stages_;
};

}  // namespace trainctl
