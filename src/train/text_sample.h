#pragma once

#include "core/dataset.h"

namespace trainctl {

/// Prints the first sample as a language model gets it: its tokens, decoded, and which are learnt. Other data prints
/// nothing.
void print_text_sample(const Dataset& data);

}  // namespace trainctl
