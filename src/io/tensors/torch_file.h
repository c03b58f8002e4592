#pragma once

#include "base/mapped_file.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

/// Whether a file that starts with these bytes may be from `torch.save`, in its zip format or its older one.
bool looks_like_torch_file(std::string_view start);

/// The `state_dict` in a file from `torch.save`: the whole of it, or the part that a training checkpoint keeps under a
/// usual key. Nothing in the file is executed. `name` is for errors.
StoredTensors read_torch_weights(std::string_view bytes, const std::string& name);
/// The same, where the tensors stay in the file.
StoredTensors read_torch_weights(const std::shared_ptr<const MappedFile>& file, const std::string& name);

}  // namespace trainctl
