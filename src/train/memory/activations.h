#pragma once

#include "train/assembly/assemble.h"

namespace trainctl {

/// They are measured on a few of the
/// first samples, with weights of zero, before the model is filled or shared out. Outside a dry run, which has
/// `planned`, that is skipped where they are sure to fit.
std::optional<ActivationBytes> activations_if_they_matter(Assembly& run, const Recipe& recipe,
                                                          std::optional<Ranks> planned);

}  // namespace trainctl
