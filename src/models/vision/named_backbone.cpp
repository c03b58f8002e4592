#include "models/vision/named_backbone.h"

#include "io/files/json_tree.h"
#include "models/hub/pretrained.h"
#include "models/vision/refit.h"
#include "models/vision/timm_architecture.h"
#include "models/vision/timm_config.h"
#include "models/vision/timm_names.h"
#include "models/vision/transformers/image_config.h"
#include "models/vision/transformers/image_processor.h"

namespace trainctl {
namespace {

constexpr const char* backbone_config_asset = "backbone_config.json";
constexpr std::string_view backbone_choices = "name a ResNet, ConvNeXt, EfficientNet or MobileNetV3";

}  // namespace

NamedBackbone::NamedBackbone(std::string name, bool is_pretrained, const Assets* stored)
    : name_(std::move(name)), source_(name_), loads_weights_(is_pretrained && stored == nullptr) {
  if (stored != nullptr && stored->contains(backbone_config_asset)) {
    read_config(parse_json_object(stored->at(backbone_config_asset), backbone_config_asset), backbone_config_asset);
    return;
  }
  const bool is_repository = !is_built_in_timm_model(name_) && name_.find('/') != std::string::npos;
  const bool has_files = stored == nullptr && (is_repository || path_exists(fs::path(name_) / config_file));
  if (!has_files) {
    choose_architecture(name_);
    if (!loads_weights_) return;
    source_ = timm_weights_name(name_);
    if (source_.empty()) {
      throw BadKey("", "no weights are known for ", name_, "; name a Hub id or a folder, or train it from scratch");
    }
  }
  const std::string place = cat(source_, '/', config_file);
  read_config(read_json_object(Repository::open(source_).get(config_file), place), place);
}

void NamedBackbone::choose_architecture(const std::string& architecture) {
  if (!is_built_in_timm_model(architecture)) throw BadKey("", unknown_timm_name(architecture), backbone_choices);
  timm_ = &timm_architecture(architecture);
  if (timm_->is<VitSpec>()) throw BadKey("", name_, " is not convolutional; ", backbone_choices);
}

void NamedBackbone::read_config(Node config, const std::string& place) {
  config_ = config;
  if (const Node* type = config.find("model_type"); type != nullptr && config.find("architecture") == nullptr) {
    if (type->text != "resnet") {
      const bool is_transformer = image_families().find(type->text) != nullptr;
      throw BadKey("", name_, " is a ", type->text, ", which is not ", is_transformer ? "convolutional" : "built in",
                   "; of the models of transformers, name a ResNet");
    }
    transformers_ = read_image_config(config, place);
    return;
  }
  TimmConfig timm(std::move(config), place);
  choose_architecture(timm.architecture());
  drop_path_ = timm.take_rate("drop_path_rate");
  // They are the head's.
  timm.take_rate("drop_rate");
  timm.take_argument<std::string>("global_pool");
  timm.require_arguments_of(std::array{timm_->arguments()});
  timm_images_ = timm.images();
}

std::optional<DataInfo> NamedBackbone::images() const {
  if (!loads_weights_) return std::nullopt;
  if (!transformers_) return timm_images_;
  return read_image_processor(Repository::open(source_), transformers_->names().processor, transformers_->num_channels);
}

ImageBackbone NamedBackbone::whole(const Shape& shape) const {
  if (transformers_) return transformers_resnet_backbone(*transformers_, shape.channels, shape.output_stride);
  if (shape.output_stride != 32 && !timm_->is<ResnetSpec>()) {
    throw BadKey("", name_, " cannot be dilated to an output stride of ", shape.output_stride, "; name a ResNet");
  }
  return timm_->backbone(
      {.input_shape = {shape.channels}, .drop_path = drop_path_, .output_stride = shape.output_stride});
}

ImageBackbone NamedBackbone::build(const Shape& shape, RandomKey key) const {
  ImageBackbone backbone = whole(shape);
  std::size_t count = 1;
  while (count < backbone.features.size() && (backbone.features[0].stride << count) <= shape.last_stride) ++count;
  backbone.features.resize(count);
  backbone = with_features_as_outputs(std::move(backbone));

  initialize_layers(backbone.graph, key);
  if (transformers_) {
    initialize_by_fan_out(backbone.graph, key);
  } else {
    timm_->initialize(backbone.graph, key);
  }
  return backbone;
}

std::vector<std::string> NamedBackbone::spare_tensors(const std::vector<std::string>& used) const {
  std::vector<std::string> spare = {"fc", "head", "classifier", "conv_head", "bn2"};
  const DeclaringScope declaring;
  Graph all_stages = whole({}).graph;
  for (const StoreEntry& entry : gather_tensors(all_stages)) {
    if (std::ranges::count(used, entry.name) > 0) continue;
    spare.push_back(entry.name);
    if (transformers_) spare.push_back(transformers_->names().base_prefix + entry.name);
  }
  return spare;
}

void NamedBackbone::load_into(Model& model, const std::string& prefix) const {
  if (config_) model.assets[backbone_config_asset] = to_json(*config_);
  if (!loads_weights_) return;
  TensorStore tensors = gather_tensors(*model.root);
  std::erase_if(tensors, [&](const StoreEntry& entry) { return !entry.name.starts_with(prefix + '.'); });
  // A tensor is looked up under its aliases too, and the record of the base goes by its name in the model.
  std::vector<std::string> own_names;
  for (StoreEntry& entry : tensors) {
    own_names.push_back(entry.name.substr(prefix.size() + 1));
    entry.aliases = {own_names.back()};
  }
  load_pretrained(Repository::open(source_), tensors,
                  {.base_prefix = transformers_ ? transformers_->names().base_prefix : "",
                   .spare = spare_tensors(own_names),
                   .refuses_other_tensors = true,
                   .refit = refit_as_timm},
                  model.assets);
}

}  // namespace trainctl
