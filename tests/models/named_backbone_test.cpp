#include "models/vision/named_backbone.h"

#include <catch2/generators/catch_generators.hpp>

#include "core/model.h"
#include "io/tensors/safetensors.h"
#include "nn/passes/python_module.h"
#include "remote/base_weights.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr const char* small_resnet = R"({"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 16, 16, 32],
                                         "depths": [1, 2, 2, 2], "layer_type": "bottleneck"})";

/// Blocks that start out as their shortcuts would hide their branches.
ImageBackbone with_open_branches(ImageBackbone backbone) {
  for (const StoreEntry& entry : gather_tensors(backbone.graph)) {
    if (entry.tensor.dim() == 1 && entry.name.ends_with("weight")) entry.tensor.tensor_data().fill_(1);
  }
  return backbone;
}

void save_backbone(Graph& graph, const std::string& prefix, const fs::path& path) {
  StoredTensors tensors;
  for (const StoreEntry& entry : gather_tensors(graph)) tensors[prefix + entry.name] = stored_tensor(entry.tensor);
  AtomicFile file(path);
  SafetensorsWriter(tensors, {}).write(file);
  file.commit();
}

Model under_prefix(ImageBackbone backbone) {
  auto root = std::make_unique<Graph>();
  root->then("backbone", std::move(backbone.graph));
  return {.root = std::move(root)};
}

TEST_CASE("a backbone gives the feature maps that timm's feature_info lists, up to the last stride") {
  const auto [name, channels] = GENERATE(table<std::string, Sizes>({{"resnet18", {64, 64, 128, 256, 512}},
                                                                    {"convnext_atto.d2_in1k", {40, 80, 160, 320}},
                                                                    {"tf_efficientnet_b0", {16, 24, 40, 112, 320}},
                                                                    {"mobilenetv3_small_100", {16, 16, 24, 48, 576}}}));
  const std::int64_t left_out = GENERATE(0, 2);
  ImageBackbone backbone =
      NamedBackbone(name, false, nullptr).build({.channels = 1, .last_stride = 32 >> left_out}, {});
  const Tensors maps = backbone.graph.forward({normal({2, 1, 32, 64}, {})}, {});
  REQUIRE(std::ssize(maps) == std::ssize(channels) - left_out);
  REQUIRE(backbone.features.size() == maps.size());
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const std::int64_t stride = std::int64_t{64} >> (channels.size() - i);
    CHECK(maps[i].sizes().vec() == Sizes{2, channels[i], 32 / stride, 64 / stride});
    CHECK(backbone.features[i].stride == stride);
    CHECK(backbone.features[i].channels == channels[i]);
    CHECK(backbone.features[i].edge == backbone.graph.outputs[i]);
  }
  CHECK(python_module(backbone.graph).find("-> tuple[Tensor, Tensor") != std::string::npos);
}

TEST_CASE("a dilated ResNet computes at every pixel what the strided one computes at some") {
  const TempFolder folder;
  write_file(folder / config_file, small_resnet);
  const bool is_timms = GENERATE(true, false);
  const std::int64_t output_stride = GENERATE(8, 16);
  const NamedBackbone named(is_timms ? "resnet18" : folder.path().native(), false, nullptr);
  const Tensor images = normal({1, 3, 64, 96}, {});
  const Tensor strided = with_open_branches(named.build({}, {})).graph.forward({images}, {}).back();
  ImageBackbone dilated = with_open_branches(named.build({.output_stride = output_stride}, {}));
  CHECK(dilated.features.back().stride == output_stride);
  const Tensor dense = dilated.graph.forward({images}, {}).back();
  const std::int64_t step = 32 / output_stride;
  CHECK(distance(dense.slice(2, {}, {}, step).slice(3, {}, {}, step), strided) < 1e-4);
}

TEST_CASE("a backbone's first stages take their weights under a prefix, and a checkpoint needs no source") {
  const TempFolder folder;
  write_file(folder / config_file, small_resnet);
  ImageBackbone saved = NamedBackbone(folder.path(), false, nullptr).build({}, RandomKey().with("saved"));
  save_backbone(saved.graph, "resnet.", folder / "model.safetensors");

  const NamedBackbone named(folder.path(), true, nullptr);
  Model model = under_prefix(named.build({.last_stride = 8}, {}));
  named.load_into(model, "backbone");
  const Tensor images = normal({1, 3, 32, 32}, {});
  Layer& loaded = *model.root->children()[0].layer;
  CHECK(distance(loaded.forward({images}, {}).back(), saved.graph.forward({images}, {})[2]) == 0);
  const std::string stem = "embedder.embedder.convolution.weight";
  CHECK(BaseWeights::among(model.assets, "").value().tensors.at("backbone." + stem).name == "resnet." + stem);

  CHECK(NamedBackbone("gone/away", true, &model.assets).build({}, {}).features.back().channels == 32);
}

TEST_CASE("what cannot be a backbone is refused") {
  CHECK_THROWS_AS(NamedBackbone("vit_small_patch14_dinov2", false, nullptr), BadKey);
  CHECK_THROWS_AS(NamedBackbone("densenet121", false, nullptr), BadKey);
  CHECK_THROWS_AS(NamedBackbone("convnext_atto", false, nullptr).build({.output_stride = 16}, {}), BadKey);
}

}  // namespace
}  // namespace trainctl::test
