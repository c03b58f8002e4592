#pragma once

#include "train/assemble.h"

namespace trainctl {

/// Claims the device, and sets the process up for it and for the precision. Returns the number of threads.
int prepare_device(const TrainerHparams& hparams);

/// Gives the state what its precision and `grad_accum: auto` keep, before a checkpoint is restored into it.
void prepare_steps(State& state, const TrainerHparams& hparams);

/// Once the weights are in place: lets go of what other ranks hold and of the memory that starting took, and moves the
/// rest to the device.
void settle(Assembly& assembly, const TrainerHparams& hparams);

}  // namespace trainctl
