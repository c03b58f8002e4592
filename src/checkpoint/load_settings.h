#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "remote/object_store_hparams.h"

namespace trainctl {

/// The top-level `load_*` keys.
struct LoadSettings {
  std::optional<NameTemplate> path;
  Section<ObjectStoreHparams> object_store;
  bool weights_only = false;
  bool strict_model_weights = true;
  std::vector<std::string> ignore_keys;
  std::int64_t chunk_size = 1 << 20;
  bool progress_bar = true;

  void describe(Fields& f);
  void resolve(Checker& check) const;

  /// `path` as it may be shown and stored: filled in, and without credentials.
  std::string shown_path() const;
  /// Reads `path` from the object store if there is one, and otherwise from the web or the disk.
  Checkpoint fetch(const fs::path& scratch_folder) const;
};

}  // namespace trainctl
