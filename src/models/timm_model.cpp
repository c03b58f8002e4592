#include "models/timm_model.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>

#include <cmath>

#include "config/checker.h"
#include "io/json_tree.h"
#include "models/pretrained.h"

namespace trainctl {
namespace {

/// A vision transformer's positions for another size of image. The first is the class token's.
Tensor resampled_positions(const Tensor& stored, std::int64_t positions) {
  const auto side_of = [](std::int64_t count) { return std::llround(std::sqrt(static_cast<double>(count - 1))); };
  const std::int64_t old_side = side_of(stored.size(1));
  const std::int64_t side = side_of(positions);
  if ((old_side * old_side) + 1 != stored.size(1)) return stored;
  const Tensor grid = stored.slice(1, 1).unflatten(1, {old_side, old_side}).permute({0, 3, 1, 2});
  return at::cat(
      {stored.slice(1, 0, 1), at::_upsample_bicubic2d_aa(grid, {side, side}, false).flatten(2).transpose(1, 2)}, 1);
}

Tensor refitted(const std::string& name, const Tensor& stored, at::IntArrayRef shape) {
  if (name == "pos_embed" && stored.dim() == 3) return resampled_positions(stored, shape[1]);
  // A grey picture then has the effect of the same picture in colour.
  if (stored.dim() == 4 && shape.size() == 4 && stored.size(1) == 3 && shape[1] == 1) return stored.sum(1, true);
  return stored;
}

std::optional<DataInfo> pictures_in(const Node& config) {
  const Node* given = config.find("pretrained_cfg");
  const Node& settings = given != nullptr ? *given : config;
  const auto numbers = [&](const char* key) {
    const Node* value = settings.find(key);
    return value == nullptr ? std::vector<double>() : Codec<std::vector<double>>::read(*value);
  };
  const std::vector<double> size = numbers("input_size");
  DataInfo info{.input_shape = {size.begin(), size.end()},
                .mean = numbers("mean"),
                .stddev = numbers("std"),
                .kind = DataKind::images};
  if (!info.takes_pictures() || std::ranges::min(size) < 1 || std::ranges::max(size) > 16384) return std::nullopt;
  const std::vector<double> share = numbers("crop_pct");
  info.resize_size =
      static_cast<std::int64_t>(std::min(size[1], size[2]) / (share.empty() ? 1 : std::clamp(share[0], 0.1, 1.0)));
  return info;
}

Node picture_settings(const DataInfo& data, const std::string& head) {
  const auto channels = static_cast<std::size_t>(data.input_shape[0]);
  const auto side = static_cast<double>(std::min(data.input_shape[1], data.input_shape[2]));
  Node settings = Node::of(Node::Kind::mapping);
  settings.set("input_size", Codec<std::vector<std::int64_t>>::write(data.input_shape));
  settings.set("mean", Codec<std::vector<double>>::write(data.mean.empty() ? std::vector(channels, 0.0) : data.mean));
  settings.set("std",
               Codec<std::vector<double>>::write(data.stddev.empty() ? std::vector(channels, 1.0) : data.stddev));
  settings.set("crop_pct",
               Codec<double>::write(data.resize_size > 0 ? side / static_cast<double>(data.resize_size) : 1));
  settings.set("interpolation", Node::string("bilinear"));
  settings.set("classifier", Node::string(head));
  return settings;
}

}  // namespace

void TimmModel::describe(Fields& f) {
  f("pretrained", pretrained, "Start from timm's weights on the Hub. Default: only if pretrained_model_name is set.");
  f("pretrained_model_name", pretrained_model_name,
    "A folder or a Hub id to take the weights from, in place of the usual ones.");
  GraphModel::describe(f);
}

void TimmModel::resolve(Checker& check) {
  if (pretrained == false && pretrained_model_name) {
    check.fail("pretrained", "is false, but pretrained_model_name is set; remove one of them");
  }
  if (brings_weights() && !initializers.empty()) {
    check.fail("initializers", "would replace the pretrained weights; remove them");
  }
}

std::string TimmModel::weights_name() const {
  std::string name = pretrained_model_name ? pretrained_model_name->native() : identity(nullptr).default_weights;
  if (name.empty()) {
    throw BadKey("pretrained", "no weights are known for this model; name some in pretrained_model_name");
  }
  return name;
}

ModelNeeds TimmModel::needs(const Assets* stored) const {
  ModelNeeds needs;
  if (const std::int64_t side = identity(nullptr).image_size; side > 0) {
    needs.pictures =
        DataInfo{.input_shape = {3, side, side}, .mean = {0.485, 0.456, 0.406}, .stddev = {0.229, 0.224, 0.225}};
  }
  if (stored != nullptr || !brings_weights()) return needs;
  const std::optional<fs::path> config = Repository::open(weights_name()).find(config_file);
  try {
    if (config) needs.pictures = pictures_in(read_json_object(*config, *config));
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, *config, ": ", error.what());
  }
  return needs;
}

Model TimmModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  Model model = GraphModel::build(data, key, sources);
  Identity own = identity(&data);
  if (brings_weights() && sources.stored == nullptr) {
    load_pretrained(Repository::open(weights_name()), gather_tensors(*model.root),
                    {.heads = {own.head, "fc_norm", "norm"},
                     .spare = {"norm", "fc_norm"},
                     .refuses_other_tensors = true,
                     .refit = refitted});
  }
  if (own.arguments.is(Node::Kind::null)) return model;

  const Node outputs = Node::scalar(cat(loss.outputs_for(data, model.num_classes)));
  Node config = Node::of(Node::Kind::mapping);
  config.set("architecture", Node::string(own.architecture));
  config.set("num_classes", outputs);
  std::vector<std::string> names = data.class_names;
  if (names.size() == 2 && outputs.text == "1") names.erase(names.begin());  // A single score is the second class's.
  if (!names.empty()) config.set("label_names", Codec<std::vector<std::string>>::write(names));
  own.arguments.set("num_classes", outputs);
  config.set("model_args", std::move(own.arguments));
  config.set("pretrained_cfg", picture_settings(data, own.head));
  model.assets[config_file] = to_json(config);
  return model;
}

}  // namespace trainctl
