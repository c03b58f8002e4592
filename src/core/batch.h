#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <map>
#include <string>

namespace trainctl {

using at::Tensor;
using Tensors = c10::SmallVector<Tensor, 3>;
using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// A target that counts for nothing.
inline constexpr std::int64_t ignored_target = -100;

/// Samples along the first dimension of every tensor.
struct Batch {
  Tensors inputs;
  Tensor targets;
  NamedTensors side;  ///< What layers look up by name, such as masks and positions.
  /// In the loader's batch that this is a share of.
  std::int64_t samples_of_all_ranks = 0;
  std::int64_t tokens_of_all_ranks = 0;
  /// It stands in for an empty share, so that the rank takes part in collectives. It counts for nothing.
  bool is_padding = false;

  std::int64_t size() const { return inputs[0].size(0); }

  /// A view of some samples. Tokens are counted for whole batches only.
  Batch slice(std::int64_t begin, std::int64_t end) const {
    if (begin == 0 && end == size()) return *this;
    Batch part{.targets = targets.slice(0, begin, end)};
    for (const Tensor& input : inputs) part.inputs.push_back(input.slice(0, begin, end));
    for (const auto& [name, tensor] : side) part.side[name] = tensor.slice(0, begin, end);
    return part;
  }
};

}  // namespace trainctl
