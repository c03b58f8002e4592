#include "checkpoint/base_tensors.h"

#include "distributed/launch/config.h"
#include "models/hub/pretrained.h"

namespace trainctl {

std::optional<BaseWeights> left_to_base(const Checkpoint& checkpoint, const std::string& name) {
  std::optional<BaseWeights> base = BaseWeights::among(checkpoint.assets(), name);
  if (!base) return std::nullopt;
  std::erase_if(base->tensors, [&](const auto& entry) { return checkpoint.tensors.contains("model." + entry.first); });
  return base->tensors.empty() ? std::nullopt : base;
}

void add_base_tensors(Checkpoint& checkpoint, const std::string& name, bool may_download) {
  const std::optional<BaseWeights> base = left_to_base(checkpoint, name);
  if (!base) return;
  const Weights weights = base->open(may_download, name);
  const auto differs = [&](const std::string& tensor) {
    return Error(ExitCode::bad_data, name, ": its base, ", base->name(), ", does not have the ", tensor,
                 " that the run started from; ",
                 base->is_on_hub()
                     ? "remove that model from Hugging Face's cache, and fetch it with trainctl inspect " + base->name()
                     : "put the original weights back in that folder");
  };

  for (const auto& [own, entry] : base->tensors) {
    const auto found = weights.find(entry.name);
    if (found == weights.end() || !is_among(found->second.dtype, {"F16", "BF16", "F32", "F64"})) {
      throw differs(entry.name);
    }
    const StoredTensor& stored = checkpoint.tensors["model." + own] = stored_tensor(found->second);
    // A machine's ranks read the same files.
    if (dist::is_data_rank0() && base_checksum(source_of(stored), stored.shape) != entry.checksum) {
      throw differs(entry.name);
    }
  }
}

}  // namespace trainctl
