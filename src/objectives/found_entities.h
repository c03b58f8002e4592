#pragma once

#include "core/objective.h"
#include "text/tag_set.h"

namespace trainctl {

/// What the model says of a batch's words, in their order.
struct PredictedWords {
  PredictedWords(const Tensor& logits, const Batch& batch);

  Tensor words;          ///< A TaggedWord in each row.
  Tensor probabilities;  ///< Of each one's tag.
};

/// Each text's entities, with offsets that count characters. A score is the mean over an entity's words.
PredictedColumn entity_column(const Tensors& outputs, const Batch& batch, const TagSet& tags);

}  // namespace trainctl
