#pragma once

#include "data/dataset_hparams.h"

namespace trainctl {

/// Evaluation data, parted by whether the weights have trained on it. A part without samples is null.
struct Separation {
  DatasetPtr unseen;
  DatasetPtr trained;
  double trained_share = 0;
  /// Those that may be trained samples after a change, and those of a `val_group` that was trained on.
  DatasetPtr unsure;
};

Separation separate_trained(const DatasetPtr& dataset, DataIdentity identity, const Provenance& provenance);

}  // namespace trainctl
