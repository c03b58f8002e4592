#include "train/assembly/assemble_optimizer.h"

#include <set>

#include "base/log.h"
#include "base/machine.h"
#include "optim/group_optimizer.h"

namespace trainctl {

namespace {

/// The entries that one of the patterns matches, under any of their names. Every pattern must match one.
TensorStore matching(const TensorStore& parameters, const std::vector<std::string>& patterns, const Recipe& recipe,
                     const std::string& key) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(parameters, [&](const StoreEntry& entry) { return entry.is_named_by(pattern); })) continue;
    std::vector<std::string> names(parameters.size());
    std::ranges::transform(parameters, names.begin(), &StoreEntry::name);
    throw recipe.error_at(key, no_match_message(pattern, names));
  }
  TensorStore found = parameters;
  std::erase_if(found, [&](const StoreEntry& entry) {
    return std::ranges::none_of(patterns, [&](const std::string& pattern) { return entry.is_named_by(pattern); });
  });
  return found;
}

std::shared_ptr<const OptimizerHparams> chosen_settings(const Choice<OptimizerHparams>& optimizer) {
  return std::static_pointer_cast<const OptimizerHparams>(optimizer.entries.at(0).hparams);
}

std::shared_ptr<const OptimizerHparams> settings_of(const ParamGroup& group,
                                                    const Choice<OptimizerHparams>& optimizer) {
  std::unique_ptr<OptimizerHparams> copy(
      static_cast<OptimizerHparams*>(OptimizerHparams::registry().find(optimizer.key())->make().release()));
  const Fields original(*optimizer);
  for (const Field& field : Fields(*copy)) {
    if (field.shape == Field::Shape::value) field.read(original.find(field.name)->write());
  }
  copy->lr = group.lr.value_or(copy->lr);
  copy->weight_decay = group.weight_decay.value_or(copy->weight_decay);
  return copy;
}

TensorStore parameters_among(TensorStore tensors) {
  std::erase_if(tensors, [](const StoreEntry& entry) { return !entry.is_parameter; });
  return tensors;
}

/// Parameters that are trained with the same settings.
struct ParameterGroup {
  std::shared_ptr<const OptimizerHparams> settings;
  std::vector<Parameter> parameters;
};

/// Moves those of `ungrouped` that `members` names into the result.
std::vector<Parameter> take_members(std::vector<Parameter>& ungrouped, const TensorStore& members) {
  const auto taken = std::ranges::stable_partition(ungrouped, [&](const Parameter& parameter) {
    return std::ranges::count(members, parameter.name, &StoreEntry::name) == 0;
  });
  std::vector<Parameter> result(taken.begin(), taken.end());
  ungrouped.erase(taken.begin(), taken.end());
  return result;
}

/// The recipe's `param_groups`, and then one of all other parameters.
std::vector<ParameterGroup> group_parameters(const Recipe& recipe, const TensorStore& tensors,
                                             std::vector<Parameter> ungrouped) {
  std::vector<ParameterGroup> groups;
  for (const auto& entry : recipe->param_groups.entries) {
    const auto& group = static_cast<const ParamGroup&>(*entry.hparams);
    const std::string key = cat("param_groups.", entry.name, ".params");
    TensorStore members = matching(parameters_among(tensors), group.params, recipe, key);
    std::erase_if(members, [&](const StoreEntry& member) { return group.ndim && member.tensor.dim() != group.ndim; });
    groups.push_back({settings_of(group, recipe->optimizer), take_members(ungrouped, members)});
    // A draft's group for norms and biases is to hold for any model, and with any of them frozen.
    const bool only_spares_decay = group.ndim && !group.lr && group.weight_decay == 0;
    if (!groups.back().parameters.empty() || only_spares_decay) continue;
    if (members.empty()) throw recipe.error_at(key, "matches no parameter of that ndim; change it, or remove it");
    throw recipe.error_at(key, "all that it matches is frozen or in an earlier group; move it up, or remove it");
  }
  groups.push_back({chosen_settings(recipe->optimizer), std::move(ungrouped)});
  return groups;
}

void keep_own_parameters(std::vector<ParameterGroup>& groups, const TensorStore& tensors, const Strategy& strategy) {
  std::set<std::string> own;
  for (const StoreEntry& entry : tensors) {
    if (strategy.updates(entry)) own.insert(entry.name);
  }
  for (ParameterGroup& group : groups) {
    std::erase_if(group.parameters, [&](const Parameter& parameter) { return !own.contains(parameter.name); });
  }
}

void require_room_for_state(const std::vector<ParameterGroup>& groups) {
  std::int64_t floats = 0;
  for (const ParameterGroup& group : groups) {
    for (const Parameter& parameter : group.parameters) {
      floats += (2 * parameter.weights.numel()) + group.settings->state_size(parameter);
    }
  }
  require_memory(4 * static_cast<double>(floats), "the model with its gradients and optimizer state",
                 "make the model smaller");
}

}  // namespace

void freeze_parameters(const Recipe& recipe, const TensorStore& tensors, const std::vector<std::string>& trained) {
  const TensorStore parameters = parameters_among(tensors);
  if (parameters.empty()) throw recipe.error_at("model", "has no parameters to train; add a layer with weights");

  const TensorStore named = matching(parameters, recipe->freeze, recipe, "freeze");
  const TensorStore allowed = trained.empty() ? parameters : matching(parameters, trained, recipe, "lora.also_train");
  TensorStore frozen = parameters;
  std::erase_if(frozen, [&](const StoreEntry& entry) {
    return std::ranges::count(allowed, entry.name, &StoreEntry::name) >
           std::ranges::count(named, entry.name, &StoreEntry::name);
  });
  if (frozen.size() == parameters.size()) {
    throw recipe.error_at("freeze", "leaves nothing to train; make the patterns narrower");
  }
  if (!frozen.empty()) {
    log::info("frozen: ", counted(count_parameters(frozen), "parameter"), " in ",
              counted(std::ssize(frozen), "tensor"));
  }
  for (const StoreEntry& entry : frozen) entry.tensor.requires_grad_(false);
}

std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors, const Strategy& strategy) {
  std::vector<Parameter> trained;
  for (const StoreEntry& entry : tensors) {
    if (entry.tensor.requires_grad()) trained.push_back({entry.name, entry.tensor});
  }
  std::vector<ParameterGroup> groups = group_parameters(recipe, tensors, trained);
  keep_own_parameters(groups, tensors, strategy);
  require_room_for_state(groups);

  const bool uses_fused_kernel = recipe->precision.policy().use_fused_adam;
  auto optimizer = std::make_unique<CombinedOptimizer>(recipe->optimizer->lr, uses_fused_kernel);
  for (const ParameterGroup& group : groups) optimizer->add_group(group.settings, group.parameters);
  return optimizer;
}

}  // namespace trainctl
