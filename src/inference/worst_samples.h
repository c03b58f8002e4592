#pragma once

#include "core/model.h"
#include "inference/sample_gallery.h"
#include "train/assembly/run_data.h"

namespace trainctl {

/// Whether each sample has an answer of its own that can be wrong.
bool has_worst_samples(const DataInfo& data);

SampleGallery worst_samples(const Model& model, const DataInfo& data, const EvaluationSet& evaluation);

}  // namespace trainctl
