#include "train/assembly/assemble_optimizer.h"

#include "base/log.h"
#include "optim/rule_optimizer.h"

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

std::unique_ptr<OptimizerHparams> settings_of(const ParamGroup& group, const Choice<OptimizerHparams>& optimizer) {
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
  const TensorStore parameters = parameters_among(tensors);
  auto optimizer = std::make_unique<RuleOptimizer>(*recipe->optimizer, tensors,
                                                   [&](const StoreEntry& entry) { return strategy.updates(entry); });
  optimizer->is_fused = recipe->precision.policy().use_fused_adam;
  for (const auto& entry : recipe->param_groups.entries) {
    const auto& group = static_cast<const ParamGroup&>(*entry.hparams);
    const std::string key = cat("param_groups.", entry.name, ".params");
    TensorStore members = matching(parameters, group.params, recipe, key);
    std::erase_if(members, [&](const StoreEntry& entry) { return group.ndim && entry.tensor.dim() != group.ndim; });
    const std::size_t added = optimizer->add_group(members, settings_of(group, recipe->optimizer));
    // A draft's group for norms and biases is to hold for any model, and with any of them frozen.
    const bool only_spares_decay = group.ndim && !group.lr && group.weight_decay == 0;
    if (added > 0 || only_spares_decay) continue;
    if (members.empty()) throw recipe.error_at(key, "matches no parameter of that ndim; change it, or remove it");
    throw recipe.error_at(key, "all that it matches is frozen or in an earlier group; move it up, or remove it");
  }
  return optimizer;
}

}  // namespace trainctl
