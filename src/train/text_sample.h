#pragma once

#include "core/dataset.h"

namespace trainctl {

/// Prints the first sample as a language model, a tagger or a model of embeddings gets it: its tokens, decoded, and
/// what is learnt. Other data prints nothing.
void print_text_sample(const Dataset& data);

}  // namespace trainctl
