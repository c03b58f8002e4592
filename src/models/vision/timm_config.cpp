#include "models/vision/timm_config.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "io/files/json_tree.h"

namespace trainctl {
namespace {

using Keys = std::initializer_list<std::string_view>;

constexpr Keys obeyed_keys = {"architecture",  "model_args", "pretrained_cfg", "global_pool", "input_size",
                              "interpolation", "crop_pct",   "crop_mode",      "mean",        "std",
                              "label_names",   "labels",     "label_offset"};
constexpr Keys credit_keys = {"license", "description", "origin_url", "paper_name", "paper_ids", "notes"};
/// The weights show the first four. timm's transform uses the `test_` ones only if asked, and the rest are about files.
constexpr Keys idle_keys = {
    "num_classes",    "num_features", "first_conv",     "classifier",       "test_input_size",    "test_crop_pct",
    "test_pool_size", "pool_size",    "min_input_size", "fixed_input_size", "label_descriptions", "tag",
    "custom_load",    "url",          "file",           "source",           "hf_hub_id",          "hf_hub_filename"};
/// What transformers adds when it saves a timm model.
constexpr Keys wrapper_keys = {"architectures", "model_type",        "transformers_version", "dtype",
                               "torch_dtype",   "initializer_range", "do_pooling",           "_name_or_path"};
/// They bear only on initial weights, on what the data decides, or on images of other sizes than the model's.
constexpr Keys idle_arguments = {"num_classes",      "zero_init_last",  "weight_init",      "fix_init",
                                 "dynamic_img_size", "dynamic_img_pad", "pretrained_strict"};

/// Those of timm's ResNet and VisionTransformer.
const Node& default_arguments() {
  static const Node defaults = parse_json_object(R"({
    "global_pool": "avg", "act_layer": "relu", "cardinality": 1, "base_width": 64, "stem_width": 64, "stem_type": "",
    "avg_down": false, "output_stride": 32, "replace_stem_pool": false, "block_reduce_first": 1, "down_kernel_size": 1,
    "mlp_ratio": 4, "qkv_bias": true, "qk_norm": false, "proj_bias": true, "class_token": true, "pos_embed": "learn",
    "no_embed_class": false, "reg_tokens": 0, "pre_norm": false, "final_norm": true, "pool_include_prefix": false,
    "scale_attn_norm": false, "scale_mlp_norm": false, "drop_rate": 0, "drop_path_rate": 0, "drop_block_rate": 0,
    "pos_drop_rate": 0, "patch_drop_rate": 0, "proj_drop_rate": 0, "attn_drop_rate": 0})",
                                                 "timm's defaults");
  return defaults;
}

bool is_same_value(const Node& one, const Node& other) {
  if (!one.is(Node::Kind::scalar)) return false;
  try {
    return one.text == other.text || Codec<double>::read(one) == Codec<double>::read(other);
  } catch (const BadValue&) {
    return false;
  }
}

}  // namespace

TimmConfig::TimmConfig(Node whole, std::string place) : whole_(std::move(whole)), place_(std::move(place)) {
  const Node* nested = whole_.find("pretrained_cfg");
  settings_ = nested != nullptr && nested->is(Node::Kind::mapping) ? *nested : Node::of(Node::Kind::mapping);
  for (const Node& entry : whole_.children) settings_.set(entry.key, entry);

  const std::optional<std::string> architecture = read<std::string>(settings_, "architecture");
  if (!architecture) {
    throw Error(ExitCode::bad_data, place_,
                ": names no architecture, so it is not timm's; name weights that timm has saved");
  }
  architecture_ = *architecture;
  require_known_keys();

  arguments_ = read<Node>(settings_, "model_args").value_or(arguments_);
  std::erase_if(arguments_.children, [](const Node& argument) { return argument.is(Node::Kind::null); });
  // timm notes there how the model pooled, whether or not model_args says so.
  if (const auto pool = read<std::string>(settings_, "global_pool");
      pool && arguments_.find("global_pool") == nullptr) {
    arguments_.set("global_pool", Node::string(*pool));
  }
  read_images();
  read_labels();
}

void TimmConfig::refuse(std::string_view key, std::string_view cause) const {
  throw Error(ExitCode::bad_data, place_, ": ", key, ": ", cause);
}

double TimmConfig::take_rate(std::string_view name) {
  const double rate = take_argument<double>(name).value_or(0);
  if (const bool is_share = rate >= 0 && rate < 1; !is_share) {
    refuse(name, "must be at least 0 and below 1; correct it");
  }
  return rate;
}

void TimmConfig::require_known_keys() const {
  for (const Node& entry : settings_.children) {
    const auto has_it = [&](Keys keys) { return is_among(entry.key, keys); };
    if (entry.is(Node::Kind::null) ||
        std::ranges::any_of(std::array{obeyed_keys, credit_keys, idle_keys, wrapper_keys}, has_it)) {
      continue;
    }
    refuse(entry.key,
           "is not known, and may change what the model means; if it does not, remove it from a copy of the folder");
  }
  if (read<std::int64_t>(settings_, "label_offset").value_or(0) != 0) {
    refuse("label_offset", "is not supported; load the model in timm, which applies it, and save it again without");
  }
}

/// What is left out has timm's default.
void TimmConfig::read_images() {
  using Sizes = std::vector<std::int64_t>;
  images_.kind = DataKind::images;
  Sizes& shape = images_.input_shape;
  shape = read<Sizes>(settings_, "input_size").value_or(Sizes{3, 224, 224});
  if (shape.size() != 3) refuse("input_size", "is not [channels, height, width]; correct it");
  shape[0] = take_argument<std::int64_t>("in_chans").value_or(shape[0]);
  if (const auto size = take_argument<Sizes>("img_size"); size && !size->empty()) {
    shape = {shape[0], size->front(), size->back()};
  }
  if (std::ranges::min(shape) < 1 || std::ranges::max(shape) > 16384) {
    refuse("input_size", cat(shape_text(shape), " is no size of an image; correct it"));
  }

  const auto statistic = [&](std::string_view key, const std::vector<double>& otherwise) {
    std::vector<double> values = read<std::vector<double>>(settings_, key).value_or(otherwise);
    if (values.size() == 1) return std::vector(static_cast<std::size_t>(shape[0]), values[0]);
    if (values.size() != 3 && std::ssize(values) != shape[0]) {
      refuse(key, "does not have a value for each channel; correct it");
    }
    return values;
  };
  images_.mean = statistic("mean", {0.485, 0.456, 0.406});
  images_.stddev = statistic("std", {0.229, 0.224, 0.225});
  if (std::ranges::min(images_.stddev) <= 0) refuse("std", "must be above 0; correct it");

  const double share = read<double>(settings_, "crop_pct").value_or(0.875);
  if (const bool is_supported = share >= 0.1 && share <= 1; !is_supported) {
    refuse("crop_pct", "only shares from 0.1 to 1 are supported; change it in a copy of the folder");
  }
  images_.resize_size = static_cast<std::int64_t>(static_cast<double>(std::min(shape[1], shape[2])) / share);
  images_.interpolation = read<Interpolation>(settings_, "interpolation").value_or(Interpolation::bicubic);
  images_.crop_mode = read<CropMode>(settings_, "crop_mode").value_or(CropMode::center);
}

/// They are a list, or a mapping from each output's number.
void TimmConfig::read_labels() {
  const std::string key = settings_.find("label_names") != nullptr ? "label_names" : "labels";
  const Node* names = settings_.find(key);
  if (names == nullptr) return;
  std::map<std::string_view, std::string_view> by_number;
  for (const Node& name : names->children) by_number[name.key] = name.text;
  for (const Node& name : names->children) {
    const std::string number = cat(labels_.size());
    if (names->is(Node::Kind::list)) {
      labels_.push_back(name.text);
    } else {
      labels_.emplace_back(by_number.contains(number) ? by_number.at(number) : number);
    }
  }
}

void TimmConfig::require_arguments_of(std::span<const Node> built) const {
  for (const Node& argument : arguments_.children) {
    if (is_among(argument.key, idle_arguments)) continue;
    const auto holder = std::ranges::find_if(built, [&](const Node& one) { return one.find(argument.key) != nullptr; });
    const Node* own = (holder != built.end() ? *holder : default_arguments()).find(argument.key);
    if (own != nullptr && is_same_value(argument, *own)) continue;
    refuse(dotted("model_args", argument.key),
           cat("is ", argument.description(), ", but the recipe's model ",
               own != nullptr ? "has " + own->description() : "has no such setting",
               "; choose a model that matches, or bring this one from PyTorch with exported"));
  }
}

void TimmConfig::carry_into(Node& config) const {
  for (const std::string_view key : credit_keys) {
    if (const Node* value = settings_.find(key)) config.find("pretrained_cfg")->set(std::string(key), *value);
  }
  const Node* descriptions = settings_.find("label_descriptions");
  if (descriptions != nullptr && read<std::vector<std::string>>(config, "label_names") == labels_) {
    config.set("label_descriptions", *descriptions);
  }
}

Node timm_image_settings(const DataInfo& data) {
  const auto channels = static_cast<std::size_t>(data.input_shape[0]);
  const auto side = static_cast<double>(std::min(data.input_shape[1], data.input_shape[2]));
  const double resized = std::max(side, static_cast<double>(data.resize_size));
  double share = side / resized;
  // timm rounds side / crop_pct down, so it must not fall short by a last bit.
  if (side / share < resized) share = std::nextafter(share, 0.0);
  Node settings = Node::of(Node::Kind::mapping);
  settings.set("input_size", Codec<std::vector<std::int64_t>>::write(data.input_shape));
  settings.set("mean", Codec<std::vector<double>>::write(data.mean.empty() ? std::vector(channels, 0.0) : data.mean));
  settings.set("std",
               Codec<std::vector<double>>::write(data.stddev.empty() ? std::vector(channels, 1.0) : data.stddev));
  settings.set("crop_pct", Codec<double>::write(share));
  settings.set("crop_mode", Codec<CropMode>::write(data.crop_mode));
  settings.set("interpolation", Codec<Interpolation>::write(data.interpolation));
  return settings;
}

}  // namespace trainctl
