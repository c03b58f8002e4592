#pragma once

#include "models/layers/layer_hparams.h"
#include "models/model_hparams.h"

namespace trainctl {

struct Layers final : GraphModel {
  static constexpr std::string_view key = "layers";
  static constexpr std::string_view summary = "A network written in the recipe. Input sizes are inferred.";

  LayerList net;
  std::optional<std::int64_t> width;
  std::optional<std::int64_t> depth;

  void describe(Fields& f) override {
    f.required("net", net, "The layers, in order. A size is a number, or a multiple of width, depth, input or outputs.",
               layer_list_options);
    f("width", width, "What `width` stands for in sizes.", {.min = 1});
    f("depth", depth, "What `depth` stands for in sizes, and how often `repeat` repeats by default.", {.min = 1});
    GraphModel::describe(f);
  }
  void resolve(Checker& check) override { check_labels(net, "net", check); }
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override;
  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
