#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "core/model.h"
#include "core/optimizer.h"

namespace trainctl {

/// Copies the model's tensors, and the optimizer's if there is one, into `checkpoint`, reusing the memory that it has.
void store_tensors(const TensorStore& model, const Optimizer* optimizer, Checkpoint& checkpoint);

/// Copies the stored weights into the model. Names on only one side are an error if `strict`, and otherwise a warning.
void restore_model(const Checkpoint& checkpoint, const std::string& name, const TensorStore& model, bool strict);

void restore_optimizer(const Checkpoint& checkpoint, const std::string& name, const Optimizer& optimizer);

}  // namespace trainctl
