#pragma once

#include <functional>

#include "core/model.h"
#include "remote/repository.h"

namespace trainctl {

/// Among the assets of a model whose pretrained weights were of 16 bits: `F16` or `BF16`.
inline constexpr const char* source_dtype_asset = "source_dtype";

struct PretrainedRules {
  /// What the model's names start with, and a file of the bare network lacks: `bert.`.
  std::string base_prefix;
  /// Patterns of the layers that may be absent, or of another size. They then start afresh.
  std::vector<std::string> heads;
  /// Patterns of stored tensors that the model has no use for. Any other that is left over is reported.
  std::vector<std::string> spare;
  /// Those outside `base_prefix` belong to heads for other tasks, and are never refused.
  bool refuses_other_tensors = false;
  /// May give a stored tensor the shape that the model needs.
  std::function<Tensor(const std::string& name, const Tensor& stored, at::IntArrayRef shape)> refit;
  /// Patterns of the heads that start afresh even if stored ones would fit.
  std::vector<std::string> replaced;
};

/// Copies a repository's weights into the model, and returns the entries that it has nothing for. What is to be
/// remembered of their source is added to `assets`.
TensorStore load_pretrained(Repository& repository, const TensorStore& model, const PretrainedRules& rules,
                            Assets& assets);

/// The same notes, from a checkpoint's assets.
void recall_source(const Assets& stored, Assets& assets);

/// Two names that the model gives one tensor.
struct TiedNames {
  std::string source;
  std::string copy;
};

/// The first pair for which the repository stores two different tensors.
std::optional<TiedNames> find_untied(Repository& repository, const std::vector<TiedNames>& pairs,
                                     const std::string& base_prefix);

}  // namespace trainctl
