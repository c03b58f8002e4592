#include "core/objective.h"

#include "core/hooks.h"
#include "core/model.h"

namespace trainctl {

Tensors Objective::run_model(const Model& model, const Batch& batch, const Context& context) const {
  return model.run(*model.root, batch.inputs, context);
}

std::unique_ptr<Algorithm> Objective::state_keeper() const { return nullptr; }

}  // namespace trainctl
