#include "models/model_hparams.h"

#include "base/error.h"
#include "nn/classification.h"
#include "nn/graph.h"

namespace trainctl {

void ClassifierHparams::describe(Fields& f) {
  f("num_classes", num_classes, "Number of classes. Left out, it comes from the data.", {.min = 1});
  f("initializers", initializers, "Applied in order, after PyTorch's default initialisation.");
}

Model ClassifierHparams::build(const DataInfo& data, RandomKey key) const {
  const std::int64_t classes = classes_for(data);
  if (classes < data.num_classes) {
    throw Error(ExitCode::bad_recipe, "model.num_classes: is ", classes, ", but the data has ", data.num_classes,
                " classes; raise it, or leave it out");
  }
  Model model{std::make_unique<Graph>(layers(data, classes)), std::make_unique<Classification>()};
  initialize_layers(*model.root, key, initializers);
  return model;
}

std::vector<std::string> ClassifierHparams::metric_names() const {
  std::vector<std::string> names;
  for (const auto& metric : Classification().metrics({})) names.push_back(metric.first);
  return names;
}

std::int64_t ClassifierHparams::image_channels(const DataInfo& data, std::string_view model, std::int64_t least_side) {
  const auto& shape = data.input_shape;
  if (shape.size() != 3 || shape[1] < least_side || shape[2] < least_side) {
    throw Error(ExitCode::bad_recipe, "model: ", model, " takes images of shape [channels, height, width], at least ",
                least_side, " pixels a side, but the samples have shape ", shape_text(shape),
                "; use mlp, or other data");
  }
  return shape[0];
}

}  // namespace trainctl
