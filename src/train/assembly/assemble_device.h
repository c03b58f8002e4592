#pragma once

#include "recipe/device_request.h"
#include "train/assembly/assemble.h"

namespace trainctl {

/// Claims the device, and sets the process up for it and for the precision. Returns the number of threads.
int prepare_device(const TrainerHparams& hparams);

/// What the run computes in, once its device is prepared. Never amp.
Precision precision_of(const TrainerHparams& hparams);

/// Chooses the formats of the weights that the recipe did not train.
void freeze_for_inference(const Model& model, TensorStore& tensors, const Recipe& recipe);

/// For `predict` and `generate`, which compute in fp32 on any device. Without a request, the model goes to a GPU if
/// its run used one and there is one.
void place_for_inference(Model& model, const Recipe& trained, std::optional<DeviceRequest> request);

/// The same for a model that a run holds beside its own: on that run's device, and in its precision.
void place_beside_run(Model& model, const Recipe& trained, const TrainerHparams& run);

/// Gives the state what its precision and `grad_accum: auto` keep, before a checkpoint is restored into it.
void prepare_steps(State& state, const TrainerHparams& hparams);

/// Once every tensor has its source: lets go of what other ranks hold, fills the rest, and moves it to the device.
void move_to_device(Assembly& assembly, const TrainerHparams& hparams);

}  // namespace trainctl
