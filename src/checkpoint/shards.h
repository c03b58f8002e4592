#pragma once

#include <functional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace trainctl {

// A sharded checkpoint is one file a rank, side by side. Rank 0's is written last and stands for them all.

/// The names of the other ranks' files that belong to this one. Empty if it is whole, absent or unreadable.
std::vector<std::string> other_shards(const fs::path& first);

/// Adds the other files' tensors to `checkpoint`, which was read from `path`. Any rank's file will do.
Checkpoint with_all_shards(Checkpoint checkpoint, const fs::path& path, const std::string& shown_as, Verify verify);

/// Calls `fetch` with the name of each other shard of a downloaded file, and the place beside it where that belongs.
void fetch_shards(const fs::path& file, const std::function<void(const std::string& name, const fs::path& to)>& fetch);

/// Removes a checkpoint with its shards, and warns if that fails.
void remove_checkpoint(const fs::path& first);

}  // namespace trainctl
