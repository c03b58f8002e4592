#include "checkpoint/shards.h"

#include "base/log.h"

namespace trainctl {

std::vector<std::string> other_shards(const fs::path& first) {
  if (!path_exists(first)) return {};
  try {
    Checkpoint header = read_checkpoint_header(first);
    if (!header.shards.empty()) header.shards.erase(header.shards.begin() + header.shard);
    return header.shards;
  } catch (const Error&) {
    return {};
  }
}

Checkpoint with_all_shards(Checkpoint checkpoint, const fs::path& path, const std::string& shown_as) {
  const std::vector<std::string> names = std::exchange(checkpoint.shards, {});
  const std::int64_t own = std::exchange(checkpoint.shard, 0);
  for (std::int64_t rank = 0; rank < std::ssize(names); ++rank) {
    if (rank == own) continue;
    const fs::path file = fs::canonical(path).replace_filename(names[static_cast<std::size_t>(rank)]);
    if (!path_exists(file)) {
      throw Error(ExitCode::bad_data, shown_as, ": is one of ", names.size(), " shards, and ", file.filename(),
                  " is not beside it; copy them all");
    }
    Checkpoint other = read_checkpoint_file(file, cat(shown_as, ": ", file.filename()));
    if (other.shards != names || other.shard != rank || other.started_at != checkpoint.started_at ||
        other.clock.batch != checkpoint.clock.batch) {
      throw Error(ExitCode::bad_data, shown_as, ": ", file.filename(),
                  " is from another save; copy all its shards again");
    }
    if (rank == 0) std::swap(checkpoint, other);
    checkpoint.tensors.merge(other.tensors);
    checkpoint.aliases.merge(other.aliases);
    checkpoint.shards.clear();
  }
  return checkpoint;
}

void fetch_shards(const fs::path& file, const std::function<void(const std::string&, const fs::path&)>& fetch) {
  for (const std::string& name : other_shards(file)) fetch(name, file.parent_path() / name);
}

void remove_checkpoint(const fs::path& first) {
  std::vector<std::string> names = other_shards(first);
  names.insert(names.begin(), first.filename());
  for (const std::string& name : names) {
    std::error_code error;
    fs::remove(first.parent_path() / name, error);
    if (error) log::warning(first.parent_path() / name, ": cannot remove this old checkpoint: ", error.message());
  }
}

}  // namespace trainctl
