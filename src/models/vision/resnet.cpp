#include "models/vision/resnet.h"

#include "config/checker.h"
#include "core/model.h"
#include "models/vision/resnet_network.h"

namespace trainctl {

void Resnet::describe(Fields& f) {
  f.required("model_name", model_name, "Which network.");
  f("groups", groups, "Groups in a bottleneck's 3 by 3 convolution, as in ResNeXt.", {.min = 1, .max = 1e4});
  f("width_per_group", width_per_group, "Channels of each group in the first stage.", {.min = 1, .max = 1e4});
  f("loss_name", loss_name,
    "The binary loss asks of each class on its own whether it is the one, and sums over the classes.");
  TimmModel::describe(f);
}

void Resnet::resolve(Checker& check) {
  TimmModel::resolve(check);
  if (!has_usual_width() && model_name <= ResnetDepth::resnet34) {
    check.fail(groups != 1 ? "groups" : "width_per_group", name(),
               " has no bottlenecks; leave it out, or use resnet50");
  }
  if (loss_name != ResnetLoss::soft_cross_entropy && !loss.is_default()) {
    check.fail("loss_name", "loss or class_weights is set too; remove one of them");
  }
}

GraphModel::Network Resnet::network(const DataInfo& data, std::int64_t outputs) const {
  const ResnetSpec spec{std::stoi(replace_all(name(), "resnet", "")), groups, width_per_group};
  ImageBackbone backbone = resnet_backbone(spec, image_channels(data, key, 1));
  return {std::make_unique<Graph>(with_head(std::move(backbone), {.name = "fc", .outputs = outputs})), {outputs}};
}

Model Resnet::build(const DataInfo& data, RandomKey random, const ModelSources& sources) const {
  if (has_one_vs_rest_loss() && !data.target.has_classes()) {
    throw BadKey("loss_name", "is for classes, but the targets are numbers; set `loss` in its place");
  }
  if (has_one_vs_rest_loss() && !sources.objective->loss_settings({}).is_default()) {
    throw BadKey("loss_name", "the objective's loss or class_weights is set too; remove one of them");
  }
  return TimmModel::build(data, random, sources);
}

TimmModel::Identity Resnet::identity(const DataInfo* data) const {
  Identity own{name(), has_usual_width() ? cat("timm/", name(), ".a1_in1k") : "", "fc"};
  if (data != nullptr) own.arguments.set("in_chans", Node::scalar(cat(data->input_shape[0])));
  if (!has_usual_width()) {
    own.arguments.set("cardinality", Node::scalar(cat(groups)));
    own.arguments.set("base_width", Node::scalar(cat(width_per_group)));
  }
  return own;
}

void Resnet::initialize(Graph& graph, RandomKey random) const { initialize_by_fan_out(graph, random); }

}  // namespace trainctl
