#include "models/dense/dense_model.h"

#include "core/model.h"
#include "models/dense/blocks.h"

namespace trainctl {

void DenseModel::describe(Fields& f) {
  f("num_classes", num_classes, "If it is given, it must be the data's.", {.min = 1});
  f("initializers", initializers,
    "Applied in order, after the model's own initialisation, but not to a pretrained backbone.");
}

ModelNeeds DenseModel::needs(const Assets* stored) const {
  const std::unique_ptr<NamedBackbone> backbone = stored == nullptr ? open_backbone(nullptr) : nullptr;
  return {.images = backbone ? backbone->images() : std::nullopt};
}

Model DenseModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  const std::int64_t classes = data.target.num_classes;
  if (data.input_shape.size() != 3 || data.inputs.size() > 1 || data.has_integer_input()) {
    throw BadKey("", "takes images of [channels, height, width] as floats, but the samples have shape ",
                 shape_text(data.input_shape), "; use other data, or another model");
  }
  const std::unique_ptr<NamedBackbone> backbone = open_backbone(sources.stored);
  auto graph = std::make_unique<Graph>();
  ModelOutput output = add_layers(*graph, data, backbone.get(), key.with("backbone"));
  if (num_classes && num_classes != classes && num_classes != classes + classes_for_background()) {
    throw BadKey("num_classes", "is ", *num_classes, ", but the data has ", classes, " classes; leave it out");
  }

  Model model{.num_classes = classes};
  for (const Graph::Step& step : graph->steps) {
    const RandomKey own = key.with(step.name);
    const bool is_backbone = step.name == "backbone";
    if (!is_backbone) {
      initialize_layers(*step.layer, own);
      initialize(step.name, *step.layer, own);
      if (backbone && !gather_tensors(*step.layer).empty()) model.heads.push_back(step.name);
    }
    if (!is_backbone || !brings_weights()) apply_initializers(*step.layer, own, initializers);
  }
  model.root = std::move(graph);
  if (backbone) load_weights(model, *backbone, sources.stored == nullptr);
  output.loss = sources.objective->loss_settings({});
  model.objective = sources.objective->build(data, output, sources.training_data);
  return model;
}

void DenseModel::load_weights(Model& model, const NamedBackbone& backbone, bool /*is_new*/) const {
  backbone.load_into(model, "backbone");
}

}  // namespace trainctl
