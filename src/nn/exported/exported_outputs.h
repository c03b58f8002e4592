#pragma once

#include "core/named_output.h"
#include "io/torch_export/exported_graph.h"
#include "nn/exported/exported_inputs.h"
#include "nn/exported/exported_settings.h"

namespace trainctl {

/// Leaves in each graph the outputs that are used: the first that has dimensions, and then the loss, unless that is
/// ignored. The flags are for the recipe's `loss` and `class_weights`. It throws BadKey where a loss's
/// meaning is open, where an output would not be trained, or where a prediction would be made of the targets.
ReturnedLoss choose_outputs(ExportedModel& model, const std::vector<InputRole>& roles, const ExportedSettings& settings,
                            bool names_loss, bool weighs_classes);

/// All that the model returns, with what each is computed from. Throws BadKey if its file does not name them.
NamedOutputs named_outputs(const ExportedModel& model, const std::vector<InputRole>& roles, const Signature& signature);

/// The name of the softmax or sigmoid that gives the first output. Empty if none does.
std::string final_normalisation(const ExportedGraph& graph);

/// Whether the first output cannot take every value, so that it could not meet standardised targets.
bool has_bounded_output(const ExportedGraph& graph);
/// The names of all such outputs.
std::vector<std::string> bounded_outputs(const ExportedModel& model);

/// The operator with which the model's own loss takes the first output for logits. Empty if it has none.
std::string reader_of_logits(const ExportedGraph& graph);

/// Turns the first output from probabilities into logits: each one's own if `is_binary`, or else those of a softmax.
void append_logits(ExportedGraph& graph, bool is_binary);

}  // namespace trainctl
