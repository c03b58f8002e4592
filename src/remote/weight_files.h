#pragma once

#include <map>

#include "io/tensors/array_file.h"
#include "io/tensors/safetensors.h"
#include "remote/repository.h"

namespace trainctl {

using Weights = std::map<std::string, ArrayView>;

inline StoredTensor stored_tensor(const ArrayView& view) { return {view.dtype, view.shape, {view.bytes, view.owner}}; }

/// A pretrained model's tensors by name: from safetensors or `torch.save`, in one file or in shards.
Weights read_pretrained_weights(Repository& repository);
/// Whether all those files are there.
bool has_pretrained_weights(Repository& repository);

/// The same for one of PEFT's adapters.
Weights read_adapter_weights(Repository& repository);

}  // namespace trainctl
