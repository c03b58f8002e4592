#pragma once

#include <functional>

#include "core/hooks.h"
#include "core/model.h"

namespace trainctl {

/// The model as the run found it. Only trained tensors are copied, so under LoRA the base is held once.
class ReferenceWeights {
 public:
  /// It makes the copy when training starts, and has checkpoints store it. This object must outlive it.
  std::unique_ptr<Algorithm> keeper();

  /// Runs `pass` while the model has these weights. No graph may await its backward pass.
  void apply_during(const std::function<void()>& pass) const;

 private:
  class Keeper;
  struct Pair {
    std::string name;
    Tensor own;
    Tensor reference;
  };

  std::vector<Pair> pairs_;
};

}  // namespace trainctl
