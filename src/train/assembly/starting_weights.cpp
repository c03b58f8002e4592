#include "train/assembly/starting_weights.h"

#include "base/log.h"

namespace trainctl {
namespace {

void check_lora(const Recipe& recipe, bool is_random) {
  if (!recipe->lora || recipe->lora->on_random_weights == is_random) return;
  if (!is_random) throw recipe.error_at("lora.on_random_weights", "the model's weights are loaded; remove this key");
  throw recipe.error_at("lora",
                        "would keep the model's weights as they are, and those are random; start from pretrained ones "
                        "or from load_path, or set lora.on_random_weights=true");
}

/// Whether the weights of `load_path` come from the recipe's optimizer, at no lower a rate.
bool has_stood_optimizer(const Recipe& recipe, const Inheritance& from) {
  if (from.checkpoint == nullptr || from.checkpoint->recipe.empty()) return false;
  const Node stored = Recipe::parse_stored(from.checkpoint->recipe, from.name);
  const auto [rate, is_same_kind] = stored.nearest(cat("optimizer.", recipe->optimizer.key(), ".lr"));
  return is_same_kind && Codec<double>::read(*rate) >= recipe->optimizer->lr;
}

void check_fine_tuning_rates(const Recipe& recipe, const Inheritance& from) {
  const auto check = [&](const std::string& path, const Choice<OptimizerHparams>& optimizer) {
    if (!optimizer || optimizer->fine_tuning_advice().empty()) return;
    const std::string key = cat(path, '.', optimizer.key(), ".lr");
    if (!recipe.origin_of(key).is_default() || has_stood_optimizer(recipe, from)) return;
    throw recipe.error_at(key, cat("missing, and the default of ", optimizer->lr,
                                   " suits only a model that starts from random weights; to fine-tune, try ",
                                   optimizer->fine_tuning_advice()));
  };
  check("optimizer", recipe->optimizer);
  for (const auto& [name, group] : recipe->param_groups.entries) {
    check(cat("param_groups.", name, ".optimizer"), static_cast<const ParamGroup&>(*group).optimizer);
  }
}

}  // namespace

void check_starting_weights(const Recipe& recipe, const Inheritance& from) {
  const bool is_random = !recipe->load.path && !recipe->model->brings_weights();
  check_lora(recipe, is_random);
  if (!is_random) check_fine_tuning_rates(recipe, from);
  if (!recipe.origin_of("optimizer").is_default()) return;
  if (!is_random && !has_stood_optimizer(recipe, from)) {
    throw recipe.error_at("optimizer", cat("missing, and the default suits only a model that starts from random "
                                           "weights; to fine-tune, add 'optimizer={adamw: {lr: ",
                                           recipe->lora ? "5e-4" : "5e-5", "}}'"));
  }
  log::warning("no optimizer is set; using decoupled_sgdw with lr ", recipe->optimizer->lr);
}

}  // namespace trainctl
