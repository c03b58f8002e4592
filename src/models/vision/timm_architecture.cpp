#include "models/vision/timm_architecture.h"

#include "core/model.h"
#include "kernels/random_fill.h"

namespace trainctl {
namespace {

void set_argument(Node& arguments, const char* name, const auto& value) {
  arguments.set(name, Node::scalar(cat(value)));
}

void add_arguments(Node& arguments, const ResnetSpec& spec) {
  set_argument(arguments, "cardinality", spec.groups);
  set_argument(arguments, "base_width", spec.width_per_group);
  if (!spec.is_variant_d) return;
  set_argument(arguments, "stem_width", 32);
  set_argument(arguments, "stem_type", "deep");
  set_argument(arguments, "avg_down", "true");
}

void add_arguments(Node& arguments, const ConvnextSpec& spec) {
  constexpr std::array stems = {"patch", "overlap", "overlap_tiered"};
  set_argument(arguments, "stem_type", stems.at(static_cast<std::size_t>(spec.stem)));
  set_argument(arguments, "act_layer", "gelu");
}

void add_arguments(Node& arguments, const MobileSpec& spec) {
  constexpr std::array activations = {"relu", "relu6", "silu", "hard_swish"};
  set_argument(arguments, "act_layer", activations.at(static_cast<std::size_t>(spec.activation)));
  set_argument(arguments, "pad_type", spec.has_same_padding ? "same" : "");
  set_argument(arguments, "bn_eps", spec.norm_eps);
  set_argument(arguments, "bn_momentum", spec.norm_momentum);
}

void add_arguments(Node& arguments, const VitSpec& spec) {
  set_argument(arguments, "embed_dim", spec.width);
  set_argument(arguments, "depth", spec.depth);
  set_argument(arguments, "num_heads", spec.heads);
  set_argument(arguments, "patch_size", spec.patch);
  set_argument(arguments, "act_layer", "gelu");
  if (spec.layer_scale) set_argument(arguments, "init_values", *spec.layer_scale);
  if (spec.registers == 0) return;
  set_argument(arguments, "reg_tokens", spec.registers);
  set_argument(arguments, "no_embed_class", "true");
}

template <class Spec>
Spec with_options(Spec spec, const TimmOptions& options) {
  spec.drop_path = options.drop_path;
  if constexpr (requires { spec.norm_eps; }) {
    spec.norm_momentum = options.norm_momentum.value_or(spec.norm_momentum);
    spec.norm_eps = options.norm_eps.value_or(spec.norm_eps);
  }
  return spec;
}

void initialize_timm_resnet(Graph& graph, const ResnetSpec& spec, RandomKey key) {
  initialize_by_fan_out(graph, key);
  // Each block starts out as its shortcut.
  for (const StoreEntry& entry : gather_tensors(graph)) {
    if (entry.name.ends_with(spec.has_bottlenecks() ? ".bn3.weight" : ".bn2.weight")) {
      entry.tensor.tensor_data().zero_();
    }
  }
}

void initialize_timm_vit(Graph& graph, RandomKey key) {
  for (const StoreEntry& entry : gather_tensors(graph)) {
    const std::string& name = entry.name;
    if (name.starts_with("patch_embed")) continue;
    if (entry.tensor.dim() > 1) {
      kernels::fill_normal(entry.tensor, key.with(name), name.ends_with("_token") ? 1e-6 : 0.02);
    }
    if (name.ends_with("bias")) entry.tensor.tensor_data().zero_();
  }
}

}  // namespace

std::int64_t TimmArchitecture::least_side() const {
  if (is<VitSpec>()) return std::get<VitSpec>(spec).patch;
  return is<ConvnextSpec>() ? 32 : 1;
}

std::string TimmArchitecture::head() const {
  if (is<ResnetSpec>()) return "fc";
  if (is<ConvnextSpec>()) return "head.fc";
  return is<MobileSpec>() ? "classifier" : "head";
}

Node TimmArchitecture::arguments() const {
  Node all = Node::of(Node::Kind::mapping);
  std::visit([&](const auto& own) { add_arguments(all, own); }, spec);
  return all;
}

ImageBackbone TimmArchitecture::backbone(const TimmOptions& options) const {
  const std::int64_t channels = options.input_shape[0];
  if (is<ConvnextSpec>()) return convnext_backbone(with_options(std::get<ConvnextSpec>(spec), options), channels);
  if (is<MobileSpec>()) return mobile_backbone(with_options(std::get<MobileSpec>(spec), options), channels);
  ResnetSpec resnet = with_options(std::get<ResnetSpec>(spec), options);
  resnet.output_stride = options.output_stride;
  return resnet_backbone(resnet, channels);
}

Graph TimmArchitecture::classifier(const TimmOptions& options, std::int64_t outputs) const {
  if (const auto* vit = std::get_if<VitSpec>(&spec)) {
    Graph net = vit_backbone(with_options(*vit, options), options.input_shape);
    add_vit_head(net, {.width = vit->width,
                       .outputs = outputs,
                       .pools_by_average = options.pool == GlobalPool::avg,
                       .dropout = options.dropout,
                       .registers = vit->registers});
    return net;
  }
  const PooledHead pooled{.name = head(),
                          .outputs = outputs,
                          .pools_by_maximum = options.pool == GlobalPool::max,
                          .dropout = options.dropout};
  if (is<ResnetSpec>()) return with_head(backbone(options), pooled);
  if (is<ConvnextSpec>()) return with_convnext_head(backbone(options), pooled);
  return with_mobile_head(backbone(options), with_options(std::get<MobileSpec>(spec), options), pooled);
}

void TimmArchitecture::initialize(Graph& graph, RandomKey key) const {
  if (is<ResnetSpec>()) initialize_timm_resnet(graph, std::get<ResnetSpec>(spec), key);
  if (is<ConvnextSpec>()) initialize_convnext(graph, key);
  if (is<MobileSpec>()) initialize_mobile_network(graph, key);
  if (is<VitSpec>()) initialize_timm_vit(graph, key);
}

}  // namespace trainctl
