#include "models/model_hparams.h"

#include "base/error.h"
#include "core/model.h"
#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {

void GraphModel::describe(Fields& f) {
  f("num_classes", num_classes, "Number of classes. Left out, it comes from the data.", {.min = 1});
  f("initializers", initializers, "Applied in order, after the model's own initialisation.");
  loss.describe(f);
}

Model GraphModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  if (num_classes && !data.target.has_classes()) {
    throw BadKey("num_classes",
                 "the data's targets are not classes; leave it out, or set the data's task to classification");
  }
  const std::int64_t classes = num_classes.value_or(data.target.num_classes);
  if (classes < data.target.num_classes) {
    throw BadKey("num_classes", "is ", classes, ", but the data has ", data.target.num_classes,
                 " classes; raise it, or leave it out");
  }
  if (data.inputs.size() > 1) {
    throw BadKey("", "takes one input, but the data has ", data.inputs.size(),
                 "; name one in the data's `inputs`, or use an exported model");
  }
  const ObjectiveFactory& objective = *sources.objective;
  const LossSettings settings = objective.loss_settings(loss);
  auto [graph, output_shape, takes_integers] = network(data, objective.head(data.target, settings, classes).outputs);
  if (data.has_integer_input() && !takes_integers) {
    graph->prepend("to_float", std::make_unique<Function>("to_float", "ToFloat()", [](const Tensors& inputs) {
                     return inputs[0].to(at::kFloat);
                   }));
  }
  initialize_layers(*graph, key);
  initialize(*graph, key);
  apply_initializers(*graph, key, initializers);
  const ModelOutput output{
      .shape = output_shape, .loss = settings, .declared_classes = classes, .is_one_vs_rest = has_one_vs_rest_loss()};
  return {.root = std::move(graph),
          .objective = objective.build(data, output, sources.training_data),
          .num_classes = classes};
}

std::int64_t GraphModel::image_channels(const DataInfo& data, std::string_view model, std::int64_t least_side) {
  const auto& shape = data.input_shape;
  if (shape.size() != 3 || shape[1] < least_side || shape[2] < least_side) {
    throw Error(ExitCode::bad_recipe, "model: ", model, " takes images of shape [channels, height, width], at least ",
                least_side, " pixels a side, but the samples have shape ", shape_text(shape),
                "; use mlp, or other data");
  }
  return shape[0];
}

}  // namespace trainctl
