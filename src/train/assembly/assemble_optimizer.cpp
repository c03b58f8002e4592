#include "train/assembly/assemble_optimizer.h"

#include <map>

#include "base/log.h"
#include "checkpoint/tensor_state.h"
#include "optim/group_optimizer.h"
#include "parallel/replicated.h"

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

/// The group's own optimizer, or else the run's with the group's rate and decay.
Choice<OptimizerHparams> optimizer_of(const ParamGroup& group, const Choice<OptimizerHparams>& of_run) {
  if (group.optimizer) return group.optimizer;
  Choice<OptimizerHparams> copy;
  copy.entries.push_back({of_run.key(), OptimizerHparams::registry().find(of_run.key())->make()});
  const Fields original(*of_run);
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
  Choice<OptimizerHparams> optimizer;
  std::vector<Parameter> parameters;
};

/// Moves the parameters that are `wanted` out of `from`.
std::vector<Parameter> take_parameters(std::vector<Parameter>& from, const auto& wanted) {
  std::vector<Parameter> taken;
  std::ranges::copy_if(from, std::back_inserter(taken), wanted);
  std::erase_if(from, wanted);
  return taken;
}

/// Adds the group, and a second one if its optimizer leaves some parameters to a fallback.
void append_group(std::vector<ParameterGroup>& groups, ParameterGroup group, bool is_requested) {
  std::vector<Parameter> declined = take_parameters(
      group.parameters, [&](const Parameter& parameter) { return !group.optimizer->accepts(parameter, is_requested); });
  groups.push_back(group);
  if (!declined.empty()) groups.push_back({group.optimizer->fallback(), std::move(declined)});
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
    const std::vector<Parameter> parameters = take_parameters(ungrouped, [&](const Parameter& parameter) {
      return std::ranges::count(members, parameter.name, &StoreEntry::name) > 0;
    });
    append_group(groups, {optimizer_of(group, recipe->optimizer), parameters}, static_cast<bool>(group.optimizer));
    // A draft's group for norms and biases is to hold for any model, and with any of them frozen.
    const bool only_spares_decay = group.ndim && !group.lr && group.weight_decay == 0;
    if (!parameters.empty() || only_spares_decay) continue;
    if (members.empty()) throw recipe.error_at(key, "matches no parameter of that ndim; change it, or remove it");
    throw recipe.error_at(key, "all that it matches is frozen or in an earlier group; move it up, or remove it");
  }
  append_group(groups, {recipe->optimizer, std::move(ungrouped)}, false);
  return groups;
}

/// Says how many parameters each kind of optimizer has, unless the run's own has them all.
void report_optimizers(const std::vector<ParameterGroup>& groups, const std::string& of_run) {
  std::vector<std::string> kinds = {of_run};
  std::map<std::string, std::int64_t> elements;
  std::map<std::string, std::int64_t> tensors;
  for (const auto& [optimizer, parameters] : groups) {
    if (std::ranges::count(kinds, optimizer.key()) == 0) kinds.push_back(optimizer.key());
    for (const Parameter& parameter : parameters) elements[optimizer.key()] += parameter.weights.numel();
    tensors[optimizer.key()] += std::ssize(parameters);
  }
  if (kinds.size() == 1) return;
  std::vector<std::string> shares;
  shares.reserve(kinds.size());
  for (const std::string& kind : kinds) {
    shares.push_back(
        cat(kind, " for ", counted(elements[kind], "parameter"), " in ", counted(tensors[kind], "tensor")));
  }
  log::info("optimizers: ", join(shares, "; "));
}

void keep_own_rows(std::vector<ParameterGroup>& groups, const TensorStore& tensors, const Strategy& strategy) {
  const std::map<std::string, TensorPlacement> placements = placements_of(tensors);
  for (ParameterGroup& group : groups) {
    std::erase_if(group.parameters, [&](const Parameter& parameter) { return !placements.at(parameter.name).is_held; });
    for (Parameter& parameter : group.parameters) {
      parameter.shard = placements.at(parameter.name).shard;
      if (parameter.shard.is_part()) parameter.ranks = dynamic_cast<const Replicated&>(strategy).copies();
    }
  }
}

}  // namespace

TensorStore frozen_parameters(const Recipe& recipe, const TensorStore& tensors,
                              const std::vector<std::string>& trained) {
  const TensorStore parameters = parameters_among(tensors);
  const TensorStore named = matching(parameters, recipe->freeze, recipe, "freeze");
  const TensorStore allowed = trained.empty() ? parameters : matching(parameters, trained, recipe, "lora.also_train");
  TensorStore frozen = parameters;
  std::erase_if(frozen, [&](const StoreEntry& entry) {
    return std::ranges::count(allowed, entry.name, &StoreEntry::name) >
           std::ranges::count(named, entry.name, &StoreEntry::name);
  });
  return frozen;
}

void freeze_parameters(const Recipe& recipe, const TensorStore& tensors, const std::vector<std::string>& trained) {
  const TensorStore parameters = parameters_among(tensors);
  if (parameters.empty()) throw recipe.error_at("model", "has no parameters to train; add a layer with weights");
  const TensorStore frozen = frozen_parameters(recipe, tensors, trained);
  if (frozen.size() == parameters.size()) {
    throw recipe.error_at("freeze", "leaves nothing to train; make the patterns narrower");
  }
  if (!frozen.empty()) {
    log::info("frozen: ", counted(count_parameters(frozen), "parameter"), " in ",
              counted(std::ssize(frozen), "tensor"));
  }
  for (const StoreEntry& entry : frozen) entry.tensor.requires_grad_(false);
}

std::unique_ptr<Optimizer> build_optimizer(const Recipe& recipe, const TensorStore& tensors,
                                           const std::vector<Parameter>& trained, const Strategy& strategy) {
  std::vector<ParameterGroup> groups = group_parameters(recipe, tensors, trained);
  report_optimizers(groups, recipe->optimizer.key());
  keep_own_rows(groups, tensors, strategy);

  const bool uses_fused_kernel = recipe->precision.policy().use_fused_adam;
  auto optimizer = std::make_unique<CombinedOptimizer>(recipe->optimizer->lr, uses_fused_kernel);
  for (const ParameterGroup& group : groups) optimizer->add_group(group.optimizer, group.parameters);
  return optimizer;
}

}  // namespace trainctl
