#pragma once

#include "base/random.h"
#include "data/dataset_hparams.h"

namespace trainctl {

struct Holdout {
  DatasetPtr kept;
  DatasetPtr held_out;
};

/// Holds `fraction` of the samples out, rounded to the nearest, with each class's share within one sample of exact.
/// Of text and streams it holds the tail out.
/// Preprocessing that is still to be fitted is fitted on the samples kept.
Holdout hold_out(const DatasetPtr& dataset, double fraction, RandomKey key);

}  // namespace trainctl
