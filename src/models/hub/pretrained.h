#pragma once

#include <functional>

#include "core/model.h"
#include "remote/weight_files.h"

namespace trainctl {

/// Among the assets of a model whose pretrained weights were of 16 bits: `F16` or `BF16`.
inline constexpr const char* source_dtype_asset = "source_dtype";

/// Two names that the model gives one tensor.
struct TiedNames {
  std::string source;
  std::string copy;
};

struct PretrainedRules {
  /// What the backbone's names start with under a head, and lack in the bare network: `bert.`.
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
  /// An adapter's whole tensors, which are taken in place of the repository's.
  Weights of_adapter;
};

/// Assigns a repository's weights to the model, and returns the entries that it has nothing for. What is to be
/// remembered of their source is added to `assets`.
TensorStore load_pretrained(Repository& repository, const TensorStore& model, const PretrainedRules& rules,
                            Assets& assets);

/// The same notes, from a checkpoint's assets.
void recall_source(const Assets& stored, Assets& assets);

/// The first pair for which the repository, under the adapter's tensors, stores two different ones.
std::optional<TiedNames> find_untied(Repository& repository, const std::vector<TiedNames>& pairs,
                                     const std::string& base_prefix, const Weights& of_adapter);

/// PEFT replaces a module under one name. So where only `pair.source` is replaced, `pair.copy` keeps the base's tensor.
void keep_tied_copy(Repository& repository, const TiedNames& pair, const std::string& base_prefix, Weights& of_adapter);

/// Throws if the stored type does not suit `entry`.
TensorSource source_for(const StoreEntry& entry, const ArrayView& view, const std::string& place);

/// As the record of a base has it: the XXH3 of the values as float32, in C order.
std::string base_checksum(const TensorSource& source, at::IntArrayRef shape);

}  // namespace trainctl
