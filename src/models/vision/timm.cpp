#include "models/vision/timm.h"

#include "config/checker.h"
#include "core/model.h"
#include "kernels/random_fill.h"
#include "models/vision/resnet_network.h"
#include "models/vision/timm_config.h"
#include "models/vision/vit_network.h"

namespace trainctl {
namespace {

struct TimmArchitecture {
  std::string usual_tag;
  std::optional<ResnetSpec> resnet;
  VitSpec vit;
  std::int64_t image_size = 0;
};

void add_transformers(std::map<std::string, TimmArchitecture>& all) {
  const std::map<std::string, VitSpec> sizes = {
      {"tiny", {192, 12, 3}}, {"small", {384, 12, 6}}, {"base", {768, 12, 12}}, {"large", {1024, 24, 16}}};
  const auto add = [&](std::string_view family, const std::string& size, std::int64_t patch, std::int64_t side,
                       const char* tag) {
    VitSpec spec = sizes.at(size);
    spec.patch = patch;
    all[cat(family, '_', size, "_patch", patch, '_', side)] = {tag, std::nullopt, spec, side};
  };
  for (const std::int64_t side : {224, 384}) {
    for (const auto& [size, spec] : sizes) add("vit", size, 16, side, "augreg_in21k_ft_in1k");
    for (const char* size : {"small", "base"}) add("vit", size, 32, side, "augreg_in21k_ft_in1k");
    add("vit", "large", 32, side, side == 224 ? "orig_in21k" : "orig_in21k_ft_in1k");
    add("deit", "base", 16, side, "fb_in1k");
  }
  for (const char* size : {"tiny", "small"}) add("deit", size, 16, 224, "fb_in1k");
  for (const std::int64_t patch : {8, 16}) add("vit", "base", patch, 224, "augreg2_in21k_ft_in1k");
  add("vit", "small", 8, 224, "dino");
}

const std::map<std::string, TimmArchitecture>& architectures() {
  static const std::map<std::string, TimmArchitecture> known = [] {
    std::map<std::string, TimmArchitecture> all = {{"resnet18", {"a1_in1k", {{18}}}},
                                                   {"resnet26", {"bt_in1k", {{26}}}},
                                                   {"resnet34", {"a1_in1k", {{34}}}},
                                                   {"resnet50", {"a1_in1k", {{50}}}},
                                                   {"resnet101", {"a1h_in1k", {{101}}}},
                                                   {"resnet152", {"a1h_in1k", {{152}}}},
                                                   {"resnext50_32x4d", {"a1h_in1k", {{50, 32, 4}}}},
                                                   {"resnext50d_32x4d", {"bt_in1k", {{50, 32, 4, true}}}},
                                                   {"resnext101_32x4d", {"fb_ssl_yfcc100m_ft_in1k", {{101, 32, 4}}}},
                                                   {"resnext101_32x8d", {"tv_in1k", {{101, 32, 8}}}},
                                                   {"resnext101_64x4d", {"c1_in1k", {{101, 64, 4}}}},
                                                   {"wide_resnet50_2", {"racm_in1k", {{50, 1, 128}}}},
                                                   {"wide_resnet101_2", {"tv_in1k", {{101, 1, 128}}}}};
    for (const std::int64_t depth : {18, 26, 34, 50, 101, 152, 200}) {
      all[cat("resnet", depth, 'd')] = {depth == 26 ? "bt_in1k" : "ra2_in1k", {{depth, 1, 64, true}}};
    }
    add_transformers(all);
    return all;
  }();
  return known;
}

/// `resnet18.a1_in1k` from any of timm's ways to write it.
std::string tagged_name(std::string_view name) {
  for (const std::string_view prefix : {"hf-hub:", "hf_hub:", "timm/"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

std::string architecture_name(std::string_view name) { return split(tagged_name(name), ".")[0]; }

bool suits(GlobalPool pool, const TimmArchitecture& architecture) {
  return pool != (architecture.resnet ? GlobalPool::token : GlobalPool::max);
}

Node arguments_of(const TimmArchitecture& architecture) {
  Node arguments = Node::of(Node::Kind::mapping);
  const auto set = [&](const char* name, const auto& value) { arguments.set(name, Node::scalar(cat(value))); };
  if (const std::optional<ResnetSpec>& resnet = architecture.resnet) {
    set("cardinality", resnet->groups);
    set("base_width", resnet->width_per_group);
    if (!resnet->is_variant_d) return arguments;
    set("stem_width", 32);
    set("stem_type", "deep");
    set("avg_down", "true");
    return arguments;
  }
  set("embed_dim", architecture.vit.width);
  set("depth", architecture.vit.depth);
  set("num_heads", architecture.vit.heads);
  set("patch_size", architecture.vit.patch);
  set("act_layer", "gelu");
  return arguments;
}

}  // namespace

bool is_built_in_timm_model(std::string_view name) { return architectures().contains(architecture_name(name)); }

void Timm::describe(Fields& f) {
  f.required("model_name", model_name,
             "Such as resnet50, resnext50_32x4d or vit_small_patch16_224, with or without a tag like .a1_in1k.");
  f("drop_rate", drop_rate, "Dropout before the classifier. 0 takes that of the weights' config, if any.",
    {.min = 0, .below = 1});
  f("drop_path_rate", drop_path_rate,
    "How often the last block is skipped for a sample. Earlier ones are skipped less. Default: that of the weights' "
    "config, or 0.",
    {.min = 0, .below = 1});
  f("global_pool", global_pool,
    "avg or max for a ResNet, token or avg for a transformer. Default: that of the weights' config, or the first.");
  f("bn_momentum", bn_momentum, "Share of each batch in a ResNet's running statistics. Default: 0.1.",
    {.min = 0, .max = 1});
  f("bn_eps", bn_eps, "Added to the variance in a ResNet. Default: 1e-5.", {.above = 0});
  f.refuse({"drop_block_rate"}, "DropBlock is not built; use drop_path_rate");
  TimmModel::describe(f);
}

void Timm::resolve(Checker& check) {
  TimmModel::resolve(check);
  const auto known = architectures().find(architecture_name(model_name));
  if (known == architectures().end()) {
    std::vector<std::string> names;
    for (const auto& [name, architecture] : architectures()) names.push_back(name);
    const auto near = closest(architecture_name(model_name), names);
    check.fail("model_name", model_name, " is none of the ResNets and vision transformers that are built in; ",
               near ? cat("write ", *near, ", or ") : "", "bring it from PyTorch with exported");
    return;
  }
  const bool is_resnet = known->second.resnet.has_value();
  if (global_pool && !suits(*global_pool, known->second)) {
    check.fail("global_pool", "does not suit ", known->first, "; write avg, or leave it out");
  }
  if (!is_resnet && (bn_momentum || bn_eps)) {
    check.fail(bn_eps ? "bn_eps" : "bn_momentum", known->first, " has no batch norm; remove this key");
  }
}

GraphModel::Network Timm::network(const DataInfo& data, std::int64_t outputs) const {
  const TimmArchitecture& architecture = architectures().at(architecture_name(model_name));
  if (architecture.resnet) {
    ResnetSpec spec = *architecture.resnet;
    spec.drop_path = drop_path_rate.value_or(0);
    spec.norm_momentum = bn_momentum.value_or(spec.norm_momentum);
    spec.norm_eps = bn_eps.value_or(spec.norm_eps);
    ImageBackbone backbone = resnet_backbone(spec, image_channels(data, model_name, 1));
    const PooledHead head{
        .name = "fc", .outputs = outputs, .pools_by_maximum = global_pool == GlobalPool::max, .dropout = drop_rate};
    return {std::make_unique<Graph>(with_head(std::move(backbone), head)), {outputs}};
  }
  VitSpec spec = architecture.vit;
  spec.drop_path = drop_path_rate.value_or(0);
  image_channels(data, model_name, spec.patch);
  auto net = std::make_unique<Graph>(vit_backbone(spec, data.input_shape));
  add_vit_head(*net, {.width = spec.width,
                      .outputs = outputs,
                      .pools_by_average = global_pool == GlobalPool::avg,
                      .dropout = drop_rate});
  return {std::move(net), {outputs}};
}

TimmModel::Identity Timm::identity(const DataInfo* data) const {
  const std::string name = architecture_name(model_name);
  const TimmArchitecture& architecture = architectures().at(name);
  const std::string tagged = tagged_name(model_name);
  Identity own{name, cat("timm/", tagged, tagged == name ? '.' + architecture.usual_tag : ""),
               architecture.resnet ? "fc" : "head", architecture.image_size};
  own.implied_arguments = arguments_of(architecture);
  if (drop_rate > 0) own.arguments.set("drop_rate", Codec<double>::write(drop_rate));
  if (drop_path_rate > 0) own.arguments.set("drop_path_rate", Codec<double>::write(*drop_path_rate));
  if (global_pool) own.arguments.set("global_pool", Codec<GlobalPool>::write(*global_pool));
  if (data != nullptr) own.arguments.set("in_chans", Node::scalar(cat(data->input_shape[0])));
  if (data != nullptr && !architecture.resnet) own.arguments.set("img_size", Node::scalar(cat(data->input_shape[1])));
  if (bn_eps && bn_eps != ResnetSpec().norm_eps) own.arguments = {};
  return own;
}

std::unique_ptr<TimmModel> Timm::adapted_to(TimmConfig& config) const {
  const auto take_rate = [&](const char* name) {
    const double rate = config.take_argument<double>(name).value_or(0);
    if (const bool is_share = rate >= 0 && rate < 1; !is_share) {
      config.refuse(name, "must be at least 0 and below 1; correct it");
    }
    return rate;
  };
  auto adapted = std::make_unique<Timm>(*this);
  if (const double rate = take_rate("drop_rate"); drop_rate == 0) adapted->drop_rate = rate;
  adapted->drop_path_rate = drop_path_rate.value_or(take_rate("drop_path_rate"));
  if (global_pool) {
    config.take_argument<std::string>("global_pool");
    return adapted;
  }
  adapted->global_pool = config.take_argument<GlobalPool>("global_pool");
  if (adapted->global_pool && !suits(*adapted->global_pool, architectures().at(architecture_name(model_name)))) {
    config.refuse("global_pool", cat("this kind is not built for ", model_name, "; set the model's global_pool"));
  }
  return adapted;
}

void Timm::initialize(Graph& graph, RandomKey random) const {
  const std::optional<ResnetSpec>& resnet = architectures().at(architecture_name(model_name)).resnet;
  if (resnet) initialize_by_fan_out(graph, random);
  for (const StoreEntry& entry : gather_tensors(graph)) {
    const std::string& name = entry.name;
    if (resnet) {
      // Each block starts out as its shortcut.
      if (name.ends_with(resnet->has_bottlenecks() ? ".bn3.weight" : ".bn2.weight")) entry.tensor.tensor_data().zero_();
    } else if (!name.starts_with("patch_embed")) {
      if (entry.tensor.dim() > 1) {
        kernels::fill_normal(entry.tensor, random.with(name), name == "cls_token" ? 1e-6 : 0.02);
      }
      if (name.ends_with("bias")) entry.tensor.tensor_data().zero_();
    }
  }
}

}  // namespace trainctl
