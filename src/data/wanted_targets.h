#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model_needs.h"

namespace trainctl {

// How a model's inputs and an objective's heads bear on what a data set reads.

/// `names`, and then the targets of the heads that are not among them.
std::vector<std::string> with_targets_of_heads(std::vector<std::string> names, const ModelNeeds& needs);

/// Null if no head names it.
const WantedTarget* head_for(const std::string& target, const ModelNeeds& needs);

/// The input of the model that gets this target: the one of its name, or else, for an only target, the one that has
/// that role. Null if there is none, or if the inputs do not go by name.
const WantedInput* input_for(const std::string& target, bool is_only, const ModelNeeds& needs);

/// Whether the objective or the model asks for a target without naming it.
bool wants_unnamed_target(const ModelNeeds& needs);

/// Notes the rarer of two classes, which F1 and AveragePrecision are for. Of two equally common ones it is the second.
void note_positive_class(TargetInfo& part, std::int64_t samples, std::int64_t of_second_class);

/// Throws BadKey for a name in the data's `key` that the trained model has no target for.
void require_fitted_targets(const std::vector<std::string>& names, const TargetInfo& fitted, const std::string& key);

}  // namespace trainctl
