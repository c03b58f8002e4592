#include "models/vision/timm.h"

#include "config/checker.h"
#include "models/vision/timm_architecture.h"
#include "models/vision/timm_config.h"
#include "models/vision/timm_names.h"

namespace trainctl {

void Timm::describe(Fields& f) {
  f.required("model_name", model_name,
             "Such as resnet50, convnext_tiny or vit_small_patch16_224, with or without a tag like .a1_in1k.");
  f("drop_rate", drop_rate, "Dropout before the classifier. 0 takes that of the weights' config, if any.",
    {.min = 0, .below = 1});
  f("drop_path_rate", drop_path_rate,
    "How often the last block is skipped for a sample. Earlier ones are skipped less. Default: that of the weights' "
    "config, or 0.",
    {.min = 0, .below = 1});
  f("global_pool", global_pool,
    "avg or max for a convolutional network, token or avg for a transformer. Default: that of the weights' config, or "
    "the first.");
  f("bn_momentum", bn_momentum, "Share of each batch in a batch norm's running statistics. Default: 0.1.",
    {.min = 0, .max = 1});
  f("bn_eps", bn_eps, "Added to the variance in a batch norm. Default: 1e-5, or 1e-3 for names with tf_.",
    {.above = 0});
  f.refuse({"drop_block_rate"}, "DropBlock is not built; use drop_path_rate");
  TimmModel::describe(f);
}

void Timm::resolve(Checker& check) {
  TimmModel::resolve(check);
  if (!is_built_in_timm_model(model_name)) {
    check.fail("model_name", unknown_timm_name(model_name), "bring it from PyTorch with exported");
    return;
  }
  const TimmArchitecture& architecture = timm_architecture(model_name);
  const std::string name = timm_architecture_name(model_name);
  if (global_pool && !architecture.can_pool(*global_pool)) {
    check.fail("global_pool", "does not suit ", name, "; write avg, or leave it out");
  }
  if (!architecture.has_batch_norm() && (bn_momentum || bn_eps)) {
    check.fail(bn_eps ? "bn_eps" : "bn_momentum", name, " has no batch norm; remove this key");
  }
}

GraphModel::Network Timm::network(const DataInfo& data, std::int64_t outputs) const {
  const TimmArchitecture& architecture = timm_architecture(model_name);
  image_channels(data, model_name, architecture.least_side());
  const TimmOptions options{.input_shape = data.input_shape,
                            .drop_path = drop_path_rate.value_or(0),
                            .dropout = drop_rate,
                            .pool = global_pool,
                            .norm_momentum = bn_momentum,
                            .norm_eps = bn_eps};
  return {std::make_unique<Graph>(architecture.classifier(options, outputs)), {outputs}};
}

TimmModel::Identity Timm::identity(const DataInfo* data) const {
  const TimmArchitecture& architecture = timm_architecture(model_name);
  Identity own{timm_architecture_name(model_name), timm_weights_name(model_name), architecture.head(),
               architecture.image_size};
  own.implied_arguments = architecture.arguments();
  if (drop_rate > 0) own.arguments.set("drop_rate", Codec<double>::write(drop_rate));
  if (drop_path_rate > 0) own.arguments.set("drop_path_rate", Codec<double>::write(*drop_path_rate));
  if (global_pool) own.arguments.set("global_pool", Codec<GlobalPool>::write(*global_pool));
  if (data != nullptr) own.arguments.set("in_chans", Node::scalar(cat(data->input_shape[0])));
  if (data != nullptr && architecture.is<VitSpec>()) {
    own.arguments.set("img_size", Node::scalar(cat(data->input_shape[1])));
  }
  if (bn_eps && architecture.is<MobileSpec>()) {
    own.arguments.set("bn_eps", Codec<double>::write(*bn_eps));
  } else if (bn_eps && bn_eps != ResnetSpec().norm_eps) {
    own.arguments = {};
  }
  return own;
}

std::unique_ptr<TimmModel> Timm::adapted_to(TimmConfig& config) const {
  const TimmArchitecture& architecture = timm_architecture(model_name);
  // Their tensors are the same, so nothing else would show it.
  const std::string& theirs = config.architecture();
  if (is_built_in_timm_model(theirs) &&
      timm_architecture(theirs).has_same_padding() != architecture.has_same_padding()) {
    config.refuse("architecture", cat(theirs, " pads otherwise than ", model_name, "; write model_name: ", theirs));
  }
  auto adapted = std::make_unique<Timm>(*this);
  if (const double rate = config.take_rate("drop_rate"); drop_rate == 0) adapted->drop_rate = rate;
  adapted->drop_path_rate = drop_path_rate.value_or(config.take_rate("drop_path_rate"));
  if (architecture.is<MobileSpec>()) {
    const std::optional<double> eps = config.take_argument<double>("bn_eps");
    if (eps && *eps <= 0) config.refuse("bn_eps", "must be above 0; correct it");
    if (!bn_eps) adapted->bn_eps = eps;
  }
  if (global_pool) {
    config.take_argument<std::string>("global_pool");
    return adapted;
  }
  adapted->global_pool = config.take_argument<GlobalPool>("global_pool");
  if (adapted->global_pool && !architecture.can_pool(*adapted->global_pool)) {
    config.refuse("global_pool", cat("this kind is not built for ", model_name, "; set the model's global_pool"));
  }
  return adapted;
}

void Timm::initialize(Graph& graph, RandomKey random) const { timm_architecture(model_name).initialize(graph, random); }

}  // namespace trainctl
