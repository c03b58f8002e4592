#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct ClassifierSource {
  std::string name;  ///< A folder, or a Hub id with its revision.
  Node config;       ///< Its `model_type` is among `image_families`.
  bool new_head = false;
  bool gradient_checkpointing = false;
};

/// A pretrained image model of `transformers` under its `...ForImageClassification` head.
std::unique_ptr<ModelHparams> transformers_classifier(ClassifierSource source);

}  // namespace trainctl
