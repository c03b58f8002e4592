#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace trainctl {

/// One of the things that an exported model returns.
struct NamedOutput {
  std::string name;
  /// Of one sample. Nothing if it has no row for each sample.
  std::optional<std::vector<std::int64_t>> shape;
  bool is_scalar = false;
  bool is_float = false;
  bool has_gradient = false;
  /// Whether the targets bear on it in evaluation mode.
  bool depends_on_targets = false;
  std::string normalisation;      ///< The softmax or sigmoid that it ends in, if it does.
  std::set<std::string> weights;  ///< The trained tensors that its gradient reaches.
  std::set<std::size_t> terms;    ///< The outputs that its gradient reaches, with itself.
};

using NamedOutputs = std::vector<NamedOutput>;

}  // namespace trainctl
