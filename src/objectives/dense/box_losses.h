#pragma once

#include "objectives/dense/prior_boxes.h"

namespace trainctl {

// The losses of a detector's rows of [samples, priors, 4 + scores], as sums. A prior whose centre is in a crowd is
// never learnt as background.

/// SSD's, summed over the images.
Tensor multibox_loss(const PriorBoxes& priors, const Tensor& rows, const Batch& batch);

/// Of an anchor-free detector. It is to be divided by `count_aligned_points`.
Tensor task_aligned_loss(const PriorBoxes& priors, const Tensor& rows, const Batch& batch);
double count_aligned_points(const Batch& batch);

}  // namespace trainctl
