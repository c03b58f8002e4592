#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/data_identity.h"

namespace trainctl {

/// Which part of the training data is held out.
struct SplitSettings {
  double fraction = 0;
  /// For cross-validation, in place of `fraction`. `fold` counts from 1.
  std::int64_t folds = 0;
  std::int64_t fold = 0;
  std::string group;
  std::string time;

  bool holds_out() const { return fraction > 0 || folds > 0; }
  /// The key that asks for it, for messages.
  std::string key() const { return folds > 0 ? "val_folds" : "val_fraction"; }
  bool operator==(const SplitSettings&) const = default;
};

/// Where a sample has been. Checkpoints store these numbers.
enum class Side : std::uint8_t { unseen = 0, held_out = 1, trained = 2 };

/// Data whose samples have no keys. Its first `trained` samples were trained on.
struct TrainedStream {
  std::string kind;
  std::string fingerprint;
  std::int64_t trained = 0;
};

/// What a checkpoint's header says of its data.
struct DataRecord {
  std::string fingerprint;  ///< Of `train_dataset`, before any split.
  std::string evaluation;   ///< Equal for as long as scores can be compared with the best one.
  SplitSettings split;
  std::int64_t split_seed = 0;              ///< That of the first run in the line.
  std::int64_t tail_of = 0;                 ///< If the last samples are held out, how many there are in all.
  std::int64_t own_keys = 0;                ///< The history starts with so many keys of `train_dataset`, in its order.
  std::vector<std::int64_t> passage_lines;  ///< Each mean number of lines in a passage that the history's text has.
  std::vector<TrainedStream> streams;
  std::optional<std::int64_t> positive_class;
};

/// The samples that a run and its ancestors have trained on or held out.
struct SampleHistory {
  std::vector<SampleKey> keys;
  std::vector<Side> sides;
  std::vector<std::uint64_t> trained_groups;  ///< Sorted.
};

struct Provenance {
  DataRecord record;
  SampleHistory history;
};

}  // namespace trainctl
