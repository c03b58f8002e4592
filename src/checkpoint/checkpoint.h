#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>

#include "base/assets.h"
#include "base/clock.h"
#include "core/data_info.h"
#include "core/metrics.h"
#include "core/provenance.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

inline constexpr std::int64_t checkpoint_format_version = 2;

/// A checkpoint, whose tensors stay in its mapped files where they can. docs/checkpoint-format.md describes the file.
struct Checkpoint {
  /// 0 for a file from elsewhere, whose tensors are all taken for weights.
  std::int64_t format_version = checkpoint_format_version;
  std::string recipe;
  std::string run_name;
  /// When the run first started, in microseconds of Unix time. It tells runs apart that share a name.
  std::int64_t started_at = 0;
  bool weights_only = false;
  Clock clock;
  DataInfo data;
  std::optional<DataRecord> data_record;       ///< Format 1 has none.
  std::map<std::string, Numbers> state;        ///< By component.
  std::map<std::string, std::string> aliases;  ///< From a tied tensor's other name to the one that it is stored under.
  StoredTensors tensors;
  /// For a rank's part of a sharded checkpoint: the names of all ranks' files, and which of them this is.
  std::vector<std::string> shards;
  std::int64_t shard = 0;
  /// Those of a shard's tensors that are a range of rows of a larger one.
  struct Slice {
    std::int64_t first_row = 0;
    std::int64_t total_rows = 0;
  };
  std::map<std::string, Slice> slices;
  /// Where it was read from, if its tensors stay there. No file holds this.
  fs::path file;

  /// Orders checkpoints from the oldest to the newest. Batches may be counted anew when the data changes.
  auto recency() const { return std::tuple(started_at, clock.sample, clock.batch, clock.epoch); }
  /// `data` with its tokenizer.
  DataInfo trained_on() const;
  Assets assets() const;
  void add(const Assets& files);

  /// A component's part of `state`; empty if it has none.
  Numbers numbers(const std::string& component) const;
  /// One number of `state`, or `otherwise`.
  double number(const std::string& component, std::string_view name, double otherwise = 0) const;
};

/// Writes it whole or not at all. An archive suffix on `path` wraps the file in that archive.
/// `before_naming` is called once it is written, and before it gets its name.
void write_checkpoint(
    const Checkpoint& checkpoint, const fs::path& path, const std::function<void()>& before_naming = [] {});

enum class Verify : std::uint8_t { all, header };

/// Reads and verifies it, with all its shards. Errors name `shown_as`, if that is given.
Checkpoint read_checkpoint(const fs::path& path, const std::string& shown_as = "", Verify verify = Verify::all);
/// The same without the tensors, at a cost that does not depend on their size.
Checkpoint read_checkpoint_header(const fs::path& path);

/// Only the one file of a sharded checkpoint.
Checkpoint read_checkpoint_file(const fs::path& path, const std::string& shown_as, Verify verify);

/// A checkpoint without tensors, to send to another process.
std::string header_bytes(const Checkpoint& checkpoint);
Checkpoint from_header_bytes(std::string_view bytes);

/// A checkpoint from a later release. Unlike a damaged one, it must not be passed over.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

}  // namespace trainctl
