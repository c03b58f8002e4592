#include "checkpoint/shards.h"

#include <algorithm>

#include "base/log.h"

namespace trainctl {
namespace {

struct StoredSlice {
  std::int64_t total_rows;
  StoredTensor tensor;
};

/// Each tensor's slices, by their first rows.
using SlicesByName = std::map<std::string, std::multimap<std::int64_t, StoredSlice>>;

Error slices_do_not_fit(const std::string& name, const std::string& shown_as) {
  return Error(ExitCode::bad_data, shown_as, ": the slices of ", name,
               " do not fit together; copy all its shards again");
}

void take_slices(Checkpoint& shard, SlicesByName& slices, const std::string& shown_as) {
  for (const auto& [name, slice] : std::exchange(shard.slices, {})) {
    auto stored = shard.tensors.extract(name);
    if (stored.empty() || stored.mapped().shape.empty()) throw slices_do_not_fit(name, shown_as);
    slices[name].emplace(slice.first_row, StoredSlice{slice.total_rows, std::move(stored.mapped())});
  }
}

StoredTensor joined_slices(const SlicesByName::mapped_type& parts, const std::string& name,
                           const std::string& shown_as) {
  const StoredSlice& first = parts.begin()->second;
  StoredTensor whole{first.tensor.dtype, first.tensor.shape};
  whole.shape[0] = 0;
  std::vector<TensorBytes> bytes;
  for (const auto& [first_row, slice] : parts) {
    const StoredTensor& part = slice.tensor;
    const bool follows = first_row == whole.shape[0] && part.dtype == whole.dtype &&
                         std::ranges::equal(std::span(part.shape).subspan(1), std::span(whole.shape).subspan(1));
    if (!follows || part.shape[0] > first.total_rows - first_row) throw slices_do_not_fit(name, shown_as);
    whole.shape[0] += part.shape[0];
    bytes.push_back(part.bytes);
  }
  if (whole.shape[0] != first.total_rows) throw slices_do_not_fit(name, shown_as);
  whole.bytes = TensorBytes::joined(std::move(bytes));
  return whole;
}

}  // namespace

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

Checkpoint with_all_shards(Checkpoint checkpoint, const fs::path& path, const std::string& shown_as, Verify verify) {
  const std::vector<std::string> names = std::exchange(checkpoint.shards, {});
  const std::int64_t own = std::exchange(checkpoint.shard, 0);
  SlicesByName slices;
  take_slices(checkpoint, slices, shown_as);
  for (std::int64_t rank = 0; rank < std::ssize(names); ++rank) {
    if (rank == own) continue;
    const fs::path file = fs::canonical(path).replace_filename(names[static_cast<std::size_t>(rank)]);
    if (!path_exists(file)) {
      throw Error(ExitCode::bad_data, shown_as, ": is one of ", names.size(), " shards, and ", file.filename(),
                  " is not beside it; copy them all");
    }
    Checkpoint other = read_checkpoint_file(file, cat(shown_as, ": ", file.filename()), verify);
    if (other.shards != names || other.shard != rank || other.started_at != checkpoint.started_at ||
        other.clock.batch != checkpoint.clock.batch) {
      throw Error(ExitCode::bad_data, shown_as, ": ", file.filename(),
                  " is from another save; copy all its shards again");
    }
    take_slices(other, slices, shown_as);
    if (rank == 0) std::swap(checkpoint, other);
    checkpoint.tensors.merge(other.tensors);
    checkpoint.aliases.merge(other.aliases);
    checkpoint.shards.clear();
  }
  for (const auto& [name, parts] : slices) checkpoint.tensors[name] = joined_slices(parts, name, shown_as);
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
