#include "train/run/tensor_sharing.h"

#include <sys/stat.h>

#include <random>

#include "base/mapped_file.h"
#include "distributed/comm/buckets.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "io/files/digest.h"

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

/// Of a few stretches, so that no rank reads all of a large matrix. Weights from another training differ throughout.
std::int64_t sampled_hash(const StoreEntry& entry) {
  constexpr std::int64_t stretches = 8;
  const TensorSource source = source_of(entry.tensor);
  const std::int64_t length = std::min<std::int64_t>(2048, (entry.numel() + stretches - 1) / stretches);
  Xxh3 hash;
  for (std::int64_t stretch = 0; stretch < stretches; ++stretch) {
    const Tensor values = source.read((entry.numel() - length) * stretch / (stretches - 1), length);
    hash.add({static_cast<const char*>(values.const_data_ptr()), values.nbytes()});
  }
  return static_cast<std::int64_t>(hash.bits());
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

void share_weights(const TensorStore& tensors) {
  if (!dist::is_distributed()) return;
  std::vector<Tensor> in_memory;
  TensorStore declared;
  std::vector<std::int64_t> hashes;
  for (const StoreEntry& entry : tensors) {
    if (!is_declared(entry.tensor)) {
      in_memory.push_back(entry.tensor);
    } else {
      declared.push_back(entry);
      hashes.push_back(sampled_hash(entry));
    }
  }
  dist::in_buckets(in_memory, [](const Tensor& flat) { return dist::world().broadcast(0, flat.view(at::kByte)); });

  std::vector<std::int64_t> of_rank0 = hashes;
  dist::share(of_rank0);
  const bool differs = hashes != of_rank0;
  if (!dist::on_any_rank(differs)) return;
  StoredTensors stored;
  for (const StoreEntry& entry : declared) stored[entry.name] = stored_tensor(entry.tensor);
  stored = sent_from_rank0(stored, differs);
  for (const StoreEntry& entry : declared) {
    if (differs) assign(entry.tensor, source_of(stored.at(entry.name)));
  }
}

}  // namespace trainctl
