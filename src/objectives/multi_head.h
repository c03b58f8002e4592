#pragma once

#include "core/objective.h"
#include "core/target_info.h"
#include "objectives/named_outputs.h"

namespace trainctl {

/// One of several heads.
struct BuiltHead {
  std::string name;
  TargetInfo target;
  double weight = 1;
  /// Which of the model's outputs it reads, and the shape of a sample's part of it.
  std::size_t output = 0;
  std::vector<std::int64_t> shape;
  /// Where its numbers start, if the heads share that output.
  std::optional<std::int64_t> first;
  std::unique_ptr<Objective> trained;
  /// The same without class weights, which evaluation does not know.
  std::unique_ptr<Objective> measured;
};

/// A single float of the model's that is added to the heads' losses.
struct AuxiliaryLoss {
  std::size_t output = 0;
  double weight = 1;
};

/// The weighted sum of the heads' mean losses. `outputs` is empty unless the model names its own.
std::unique_ptr<Objective> multi_head(std::vector<BuiltHead> heads, std::optional<AuxiliaryLoss> auxiliary,
                                      const NamedOutputs& outputs);

}  // namespace trainctl
