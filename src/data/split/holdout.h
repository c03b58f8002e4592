#pragma once

#include "data/dataset_hparams.h"

namespace trainctl {

struct SplitRequest {
  SplitSettings settings;
  std::int64_t seed = 0;  ///< An ancestor's takes its place.
  std::string kind;       ///< The data set's key.
  /// What the weights that the run starts from have seen. Null for none.
  const Provenance* ancestor = nullptr;
  /// Split as checkpoints of format 1 were: copies of a sample apart, and all text but labelled text by its tail.
  bool is_of_format_1 = false;
};

struct Holdout {
  DatasetPtr kept;
  DatasetPtr held_out;    ///< Null if nothing is to be held out.
  Provenance provenance;  ///< With the ancestor's.
  std::string subject;    ///< As in DataIdentity.
  std::string held_out_fingerprint;
  /// How the data differs from the ancestor's, such as "25 samples are new". Empty if it does not.
  std::string change;
};

/// Splits the training data, so that nothing that an ancestor has trained on is held out. docs/validation.md has the
/// rules. Preprocessing that is still to be fitted is fitted on the samples kept.
Holdout hold_out(const DatasetPtr& dataset, const SplitRequest& request);

/// As `identify`, but all random stand-ins count as the same data, and the subject is never empty.
DataIdentity identity_of(const Dataset& dataset);

/// As TrainedStream has it: the subject, a slash and the fingerprint.
std::string stream_fingerprint(const DataIdentity& identity);

}  // namespace trainctl
