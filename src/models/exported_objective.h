#pragma once

#include "core/objective.h"
#include "models/exported.h"
#include "nn/exported/exported_inputs.h"
#include "nn/exported/exported_probe.h"

namespace trainctl {

/// For a model whose outputs are chosen. `output` is the shape of a sample of the first, and `probe` is null unless a
/// new run starts. It is null if the model has its own loss, and that output does not stand for the targets.
std::unique_ptr<Objective> objective_of_first_output(ExportedModel& model, const Exported& hparams,
                                                     const DataInfo& data, const ModelSources& sources,
                                                     ReturnedLoss use,
                                                     const std::optional<std::vector<std::int64_t>>& output,
                                                     ExportedProbe* probe);

/// For an objective that takes the outputs by name.
std::unique_ptr<Objective> objective_of_named_outputs(const ExportedModel& model, const ExportedSettings& settings,
                                                      const DataInfo& data, const ModelSources& sources,
                                                      const NamedOutputs& outputs, const Signature& signature);

}  // namespace trainctl
