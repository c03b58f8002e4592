#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/assets.h"
#include "remote/weight_files.h"

namespace trainctl {

/// The pretrained weights that a run started from. A checkpoint that has this among its assets may lack the tensors.
struct BaseWeights {
  static constexpr const char* asset = "base_weights.json";

  struct Entry {
    std::string name;      ///< In the base's files.
    std::string checksum;  ///< The XXH3 of its values as float32. Empty until a run saves.
  };

  std::string source;                    ///< A Hub id without a revision, or a folder's absolute path.
  std::string commit;                    ///< Empty for a folder.
  std::map<std::string, Entry> tensors;  ///< By the model's names.

  /// Nothing if the assets name none. `place` is for errors.
  static std::optional<BaseWeights> among(const Assets& assets, const std::string& place);
  std::string to_json() const;

  bool is_on_hub() const { return !commit.empty(); }
  std::string name() const { return is_on_hub() ? source + '@' + commit : source; }

  /// Unless it `may_download`, weights of the Hub come from the cache alone. `place` is the checkpoint.
  Weights open(bool may_download, const std::string& place) const;
};

}  // namespace trainctl
