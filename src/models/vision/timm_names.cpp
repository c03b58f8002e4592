#include "models/vision/timm_names.h"

#include <map>

#include "base/text.h"
#include "models/vision/mobile_specs.h"
#include "models/vision/timm_architecture.h"

namespace trainctl {
namespace {

using TimmNames = std::map<std::string, TimmArchitecture>;

void add_resnets(TimmNames& all) {
  const auto add = [&](const std::string& name, const char* tag, const ResnetSpec& spec) { all[name] = {tag, spec}; };
  add("resnet26", "bt_in1k", {26});
  for (const std::int64_t depth : {18, 34, 50, 101, 152}) {
    add(cat("resnet", depth), depth <= 50 ? "a1_in1k" : "a1h_in1k", {depth});
  }
  for (const std::int64_t depth : {18, 26, 34, 50, 101, 152, 200}) {
    add(cat("resnet", depth, 'd'), depth == 26 ? "bt_in1k" : "ra2_in1k", {depth, 1, 64, true});
  }
  add("resnext50_32x4d", "a1h_in1k", {50, 32, 4});
  add("resnext50d_32x4d", "bt_in1k", {50, 32, 4, true});
  add("resnext101_32x4d", "fb_ssl_yfcc100m_ft_in1k", {101, 32, 4});
  add("resnext101_32x8d", "tv_in1k", {101, 32, 8});
  add("resnext101_64x4d", "c1_in1k", {101, 64, 4});
  add("wide_resnet50_2", "racm_in1k", {50, 1, 128});
  add("wide_resnet101_2", "tv_in1k", {101, 1, 128});
}

void add_convnexts(TimmNames& all) {
  const std::map<std::string, ConvnextSpec> sizes = {
      {"atto", {{2, 2, 6, 2}, 40, true}}, {"femto", {{2, 2, 6, 2}, 48, true}}, {"pico", {{2, 2, 6, 2}, 64, true}},
      {"nano", {{2, 2, 8, 2}, 80, true}}, {"tiny", {{3, 3, 9, 3}, 96}},        {"small", {{3, 3, 27, 3}, 96}},
      {"base", {{3, 3, 27, 3}, 128}},     {"large", {{3, 3, 27, 3}, 192}},     {"xlarge", {{3, 3, 27, 3}, 256}},
      {"huge", {{3, 3, 27, 3}, 352}}};
  const auto add = [&](const std::string& name, const char* tag) {
    const std::vector<std::string> parts = split(name, "_");
    ConvnextSpec spec = sizes.at(parts[1]);
    spec.is_v2 = parts[0] == "convnextv2";
    if (parts.back() == "ols") spec.stem = parts[1] == "nano" ? ConvnextStem::overlap : ConvnextStem::overlap_tiered;
    all[name] = {tag, spec};
  };
  add("convnext_atto", "d2_in1k");
  add("convnext_atto_ols", "a2_in1k");
  for (const char* size : {"femto", "femto_ols", "pico", "pico_ols"}) add(cat("convnext_", size), "d1_in1k");
  add("convnext_nano_ols", "d1h_in1k");
  for (const char* size : {"nano", "tiny", "small"}) add(cat("convnext_", size), "in12k_ft_in1k");
  for (const char* size : {"base", "large", "xlarge"}) add(cat("convnext_", size), "fb_in22k_ft_in1k");
  for (const char* size : {"atto", "femto", "pico"}) add(cat("convnextv2_", size), "fcmae_ft_in1k");
  for (const char* size : {"nano", "tiny", "base", "large"}) add(cat("convnextv2_", size), "fcmae_ft_in22k_in1k");
  add("convnextv2_small", "");
  add("convnextv2_huge", "fcmae_ft_in22k_in1k_384");
}

void add_from_tensorflow(TimmNames& all, const std::string& name, const char* tag, MobileSpec spec) {
  spec.has_same_padding = true;
  spec.norm_eps = 1e-3;
  all["tf_" + name] = {tag, std::move(spec)};
}

void add_efficientnets(TimmNames& all) {
  constexpr std::array<CompoundScale, 9> scales = {
      {{1, 1}, {1, 1.1}, {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8}, {1.6, 2.2}, {1.8, 2.6}, {2, 3.1}, {2.2, 3.6}}};
  constexpr std::array tags = {"ra_in1k", "ra4_e3600_r240_in1k", "ra_in1k", "ra2_in1k", "ra2_in1k", "sw_in12k_ft_in1k"};
  for (std::size_t size = 0; size < scales.size(); ++size) {
    const std::string name = cat("efficientnet_b", size);
    const MobileSpec spec = efficientnet_spec(scales.at(size));
    all[name] = {size < tags.size() ? tags.at(size) : "", spec};
    add_from_tensorflow(all, name, size < 8 ? "ns_jft_in1k" : "ap_in1k", spec);
  }
  for (std::size_t size = 0; size <= 4; ++size) {
    const std::string name = cat("efficientnet_lite", size);
    const MobileSpec spec = efficientnet_lite_spec(scales.at(size));
    all[name] = {size == 0 ? "ra_in1k" : "", spec};
    add_from_tensorflow(all, name, "in1k", spec);
  }
  for (std::size_t size = 0; size <= 3; ++size) {
    add_from_tensorflow(all, cat("efficientnetv2_b", size), size < 3 ? "in1k" : "in21k_ft_in1k",
                        efficientnet_v2_base_spec(scales.at(size)));
  }
  for (const char* size : {"s", "m", "l", "xl"}) {
    const std::string name = cat("efficientnetv2_", size);
    all[name] = {"", efficientnet_v2_spec(size)};
    add_from_tensorflow(all, name, "in21k_ft_in1k", efficientnet_v2_spec(size));
  }
}

void add_mobilenets(TimmNames& all) {
  all["mobilenetv3_small_050"] = {"lamb_in1k", mobilenet_v3_small_spec({0.5})};
  all["mobilenetv3_small_075"] = {"lamb_in1k", mobilenet_v3_small_spec({0.75})};
  all["mobilenetv3_small_100"] = {"lamb_in1k", mobilenet_v3_small_spec({})};
  all["mobilenetv3_large_075"] = {"", mobilenet_v3_large_spec({0.75})};
  all["mobilenetv3_large_100"] = {"ra_in1k", mobilenet_v3_large_spec({})};
  all["mobilenetv3_large_150d"] = {"ra4_e3600_r256_in1k", mobilenet_v3_large_spec({1.5, 1.2})};
  for (const auto& [name, spec_at] :
       {std::pair("mobilenetv3_small", &mobilenet_v3_small_spec), {"mobilenetv3_large", &mobilenet_v3_large_spec}}) {
    add_from_tensorflow(all, cat(name, "_075"), "in1k", spec_at({0.75}));
    add_from_tensorflow(all, cat(name, "_100"), "in1k", spec_at({}));
    add_from_tensorflow(all, cat(name, "_minimal_100"), "in1k", minimal_variant(spec_at({})));
  }
}

void add_transformers(TimmNames& all) {
  const std::map<std::string, VitSpec> sizes = {
      {"tiny", {192, 12, 3}}, {"small", {384, 12, 6}}, {"base", {768, 12, 12}}, {"large", {1024, 24, 16}}};
  const auto add = [&](std::string_view family, const std::string& size, std::int64_t patch, std::int64_t side,
                       const char* tag) {
    VitSpec spec = sizes.at(size);
    spec.patch = patch;
    all[cat(family, '_', size, "_patch", patch, '_', side)] = {tag, spec, side};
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

  for (const char* size : {"small", "base", "large"}) {
    VitSpec spec = sizes.at(size);
    spec.patch = 14;
    spec.layer_scale = 1e-5;
    all[cat("vit_", size, "_patch14_dinov2")] = {"lvd142m", spec, 518};
    spec.registers = 4;
    all[cat("vit_", size, "_patch14_reg4_dinov2")] = {"lvd142m", spec, 518};
  }
}

const TimmNames& timm_names() {
  static const TimmNames known = [] {
    TimmNames all;
    for (const auto add : {add_resnets, add_convnexts, add_efficientnets, add_mobilenets, add_transformers}) add(all);
    return all;
  }();
  return known;
}

std::string tagged_name(std::string_view name) {
  for (const std::string_view prefix : {"hf-hub:", "hf_hub:", "timm/"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

}  // namespace

std::string timm_architecture_name(std::string_view name) { return split(tagged_name(name), ".")[0]; }

bool is_built_in_timm_model(std::string_view name) { return timm_names().contains(timm_architecture_name(name)); }

const TimmArchitecture& timm_architecture(std::string_view name) {
  return timm_names().at(timm_architecture_name(name));
}

std::string timm_weights_name(std::string_view name) {
  const std::string tagged = tagged_name(name);
  if (tagged != timm_architecture_name(name)) return "timm/" + tagged;
  const std::string& tag = timm_architecture(name).usual_tag;
  return tag.empty() ? "" : cat("timm/", tagged, '.', tag);
}

std::string unknown_timm_name(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& [known, architecture] : timm_names()) names.push_back(known);
  const std::optional<std::string> near = closest(timm_architecture_name(name), names);
  return cat(name, " is none of timm's models that are built in; ", near ? cat("write ", *near, ", or ") : "");
}

}  // namespace trainctl
