#pragma once

#include <string>
#include <vector>

#include "core/provenance.h"

namespace trainctl {

/// A data set's samples as a history keeps them.
struct StoredKeys {
  /// A sample whose inputs are common is told from its like by its target, and by how many came before it.
  std::vector<SampleKey> keys;
  /// For each sample, the first one that it is a copy of, or itself.
  std::vector<std::size_t> originals;
};

StoredKeys stored_keys(const DataIdentity& data);

/// What a history knows of a data set.
struct Recognition {
  std::vector<Side> sides;     ///< For each key. New ones are unseen.
  std::vector<bool> is_found;  ///< For each key of the history: whether the data has it unchanged.

  // Against the last training data.
  std::int64_t added = 0;
  std::int64_t corrected = 0;
  std::int64_t removed = 0;
  /// Of those removed. Any new sample may be one of them, changed beyond recognition.
  std::int64_t removed_trained = 0;
  /// Whether this is that data, edited.
  bool is_version = false;

  /// Whether new samples may be held out, given the share of the wanted ones that old samples make up.
  bool may_hold_out_new(double share_filled) const {
    return removed_trained == 0 || (!is_version && share_filled < 0.5);
  }
  /// Whether a new sample may well be a trained one, changed.
  bool doubts_new() const { return is_version && removed_trained > 0; }
  /// Counts what of the last training data is not among `is_present`.
  void count_removed(const Provenance& ancestor, const std::vector<bool>& is_present);
  /// Such as "25 samples are new". Empty if none has come, gone or changed.
  std::string changes(const std::string& unit) const;
};

enum class Purpose : std::uint8_t {
  training,    ///< A doubtful match counts, since it only keeps a sample from being held out.
  evaluation,  ///< It does not, since it would take a sample out of the user's test set.
};

Recognition recognise_samples(const DataIdentity& data, const Provenance& ancestor, Purpose purpose);

}  // namespace trainctl
