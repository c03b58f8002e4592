#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/whole_image.h"

namespace trainctl {

using at::Tensor;
using Tensors = c10::SmallVector<Tensor, 3>;
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A target that counts for nothing.
inline constexpr std::int64_t ignored_target = -100;

/// The side input that weighs each sample's loss. Its mean over the data is 1.
inline constexpr const char* sample_weights = "sample/weights";

/// Targets that the loss takes a share of, as algorithms blend and smooth them.
struct TargetPart {
  Tensor targets;
  double share = 1;
  double smoothing = 0;
  bool takes_smoothing = true;
};

/// Samples along the first dimension of every tensor.
struct Batch {
  Tensors inputs;
  Tensor targets;
  NamedTensors side;  ///< What layers look up by name, such as masks and positions.
  /// One for each sample, if they show whole images. Empty for augmented ones.
  std::vector<WholeImage> images;
  /// In the loader's batch that this is a share of.
  std::int64_t samples_of_all_ranks = 0;
  std::int64_t tokens_of_all_ranks = 0;
  /// It stands in for an empty share, so that the rank takes part in collectives. It counts for nothing.
  bool is_padding = false;

  /// What the loss takes in place of `targets`. Empty for those alone.
  std::vector<TargetPart> blend;
  /// The share of each class target that is spread over all the classes.
  double smoothing = 0;

  std::int64_t size() const { return inputs[0].size(0); }

  /// Undefined if it has none of that name.
  Tensor side_input(std::string_view name) const { return side.contains(name) ? side.find(name)->second : Tensor(); }

  /// Takes the targets and the side inputs of the same samples.
  void take_targets(Batch other) {
    targets = std::move(other.targets);
    side.merge(other.side);
  }

  /// Replaces each tensor by what `change` makes of it.
  void transform(const auto& change) {
    for (Tensor& input : inputs) input = change(input);
    if (targets.defined()) targets = change(targets);
    for (auto& [name, tensor] : side) tensor = change(tensor);
    for (TargetPart& part : blend) part.targets = change(part.targets);
  }

  /// A view of some samples.
  Batch slice(std::int64_t begin, std::int64_t end) const {
    Batch part = *this;
    if (begin != 0 || end != size()) part.transform([&](const Tensor& tensor) { return tensor.slice(0, begin, end); });
    if (!images.empty()) part.images.assign(images.begin() + begin, images.begin() + std::min(end, size()));
    return part;
  }
};

}  // namespace trainctl
