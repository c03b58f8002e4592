#pragma once

#include "base/random.h"
#include "config/fields.h"

namespace trainctl {

struct DataInfo;
struct Model;

struct Lora final : Hparams {
  std::int64_t rank = 8;
  std::optional<double> alpha;
  double dropout = 0;
  std::vector<std::string> targets;
  std::optional<std::vector<std::string>> also_train;
  bool on_random_weights = false;

  void describe(Fields& f) override {
    f("rank", rank, "Rank of each layer's change.", {.min = 1, .max = 1e5, .is_shorthand = true});
    f("alpha", alpha, "The change is scaled by alpha / rank. Default: twice the rank.", {.above = 0});
    f("dropout", dropout, "Share of an adapter's inputs dropped in training.", {.min = 0, .below = 1});
    f("targets", targets,
      "Layers to adapt: glob patterns, or last parts of names such as q_proj. Default: all linear layers and 2-D "
      "convolutions but the last.");
    f("also_train", also_train,
      "Glob patterns of parameters that are trained in full. Default: the last layer, unless it predicts tokens.");
    f("on_random_weights", on_random_weights, "Adapt a model although it has neither pretrained weights nor load_path.",
      {.since = 2});
    f.refuse({"r"}, "PEFT has this name; the key is rank");
    f.refuse({"lora_alpha"}, "PEFT has this name; the key is alpha");
    f.refuse({"lora_dropout"}, "PEFT has this name; the key is dropout");
    f.refuse({"target_modules"}, "PEFT has this name; the key is targets");
    f.refuse({"modules_to_save"}, "PEFT has this name; the key is also_train");
  }

  double alpha_or_default() const { return alpha.value_or(2 * static_cast<double>(rank)); }

  /// Gives the model its adapters, and notes what is trained. Throws BadKey for a pattern that does not suit it.
  void adapt(Model& model, const DataInfo& data, RandomKey key) const;
};

}  // namespace trainctl
