#include "train/run/tensor_sharing.h"

#include <sys/stat.h>

#include <random>

#include "base/mapped_file.h"
#include "distributed/comm/buckets.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "io/files/digest.h"
#include "remote/base_weights.h"

namespace trainctl {

namespace {

class Broadcast final : public ByteSink {
 public:
  void write(std::string_view bytes) override {
    std::string piece(bytes);
    dist::share(piece);
  }
};

/// Rank 0 sends its tensors. A rank that `wants` them returns them.
StoredTensors sent_from_rank0(const StoredTensors& tensors, bool wants) {
  if (dist::is_rank0()) {
    Broadcast others;
    SafetensorsWriter(tensors, {}).write(others);
    others.write("");
    return {};
  }
  const ScratchFile copy(fs::temp_directory_path() / cat("trainctl-", hex(std::random_device{}()), ".safetensors"));
  std::optional<File> file;
  if (wants) file.emplace(File::to_append(copy.path()));
  std::string piece;
  for (dist::share(piece); !piece.empty(); dist::share(piece)) {
    if (file) file->write(piece);
  }
  return wants ? map_safetensors(copy.path()) : StoredTensors();
}

/// It tells a file from a copy of it, which rank 0 has not verified. Empty if there is none.
std::string identity_of(const fs::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return "";
  return cat(status.st_ino, ' ', status.st_size, ' ', status.st_mtim.tv_sec, ' ', status.st_mtim.tv_nsec);
}

/// The tensors of rank 0's file, if this rank sees that.
std::optional<StoredTensors> in_same_file(std::string file) {
  std::string identity = identity_of(file);
  dist::share(file);
  dist::share(identity);
  if (dist::is_rank0() || identity.empty() || identity_of(file) != identity) return std::nullopt;
  try {
    return read_checkpoint(file, "", Verify::header).tensors;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Whether this rank's pretrained weights differ from rank 0's. A machine's ranks share their files, so one reads them.
bool has_other_weights(const Model& model, const StoredTensors& weights) {
  const dist::Placement& place = dist::placement();
  Xxh3 hash;
  if (place.local_rank == 0 && !place.is_one_node()) {
    for (const auto& [name, tensor] : weights) hash.add(tensor.bytes.checksum());
  }
  const std::vector<std::string> hashes = dist::all_gather_bytes(hex(hash.bits()));
  const std::string commit = BaseWeights::among(model.assets, "the model").value_or(BaseWeights()).commit;
  std::string first_commit = commit;
  dist::share(first_commit);
  return commit != first_commit || hashes.at(static_cast<std::size_t>(place.rank - place.local_rank)) != hashes[0];
}

}  // namespace

void share_checkpoint(std::optional<CheckpointFile>& checkpoint) {
  if (!dist::is_distributed() || dist::shared_number(checkpoint ? 1 : 0) == 0) return;
  CheckpointFile& own = checkpoint ? *checkpoint : checkpoint.emplace();
  StoredTensors tensors = std::exchange(own.checkpoint.tensors, {});
  std::string path = own.path;
  std::string header = dist::is_rank0() ? header_bytes(own.checkpoint) : "";
  dist::share(path);
  dist::share(header);
  std::optional<StoredTensors> seen = in_same_file(own.checkpoint.file);
  if (!dist::is_rank0()) own = {path, from_header_bytes(header)};

  const bool wants = !dist::is_rank0() && !seen;
  if (seen) tensors = std::move(*seen);
  if (dist::on_any_rank(wants)) tensors.merge(sent_from_rank0(tensors, wants));
  own.checkpoint.tensors = std::move(tensors);
}

void share_weights(const Model& model, const TensorStore& tensors) {
  if (!dist::is_distributed()) return;
  std::vector<Tensor> in_memory;
  StoredTensors declared;
  for (const StoreEntry& entry : tensors) {
    if (is_declared(entry.tensor)) {
      declared[entry.name] = stored_tensor(entry.tensor);
    } else {
      in_memory.push_back(entry.tensor);
    }
  }
  dist::in_buckets(in_memory, [](const Tensor& flat) { return dist::world().broadcast(0, flat.view(at::kByte)); });

  // Draws follow from the seed, and a checkpoint has been shared already.
  if (!model.has_pretrained_weights) return;
  const bool differs = has_other_weights(model, declared);
  if (!dist::on_any_rank(differs)) return;
  const StoredTensors sent = sent_from_rank0(declared, differs);
  for (const StoreEntry& entry : tensors) {
    if (sent.contains(entry.name)) assign(entry.tensor, source_of(sent.at(entry.name)));
  }
}

}  // namespace trainctl
