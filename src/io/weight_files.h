#pragma once

#include <map>

#include "io/array_file.h"
#include "io/repository.h"

namespace trainctl {

/// A pretrained model's tensors by name: from safetensors or `torch.save`, in one file or in shards.
std::map<std::string, ArrayView> read_pretrained_weights(Repository& repository);

}  // namespace trainctl
