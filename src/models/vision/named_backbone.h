#pragma once

#include <memory>
#include <optional>

#include "base/assets.h"
#include "core/data_info.h"
#include "models/vision/image_backbone.h"

namespace trainctl {

struct ImageConfig;
struct Model;
struct TimmArchitecture;

/// A convolutional backbone by name, without its head, for a model that reads its feature maps.
class NamedBackbone {
 public:
  /// `name` is one of timm's (resnet18, convnext_atto.d2_in1k), a Hub id (timm/..., microsoft/resnet-18) or a folder.
  /// `stored` is a checkpoint's assets, or null; with them nothing is fetched. Throws BadKey("", ...) for one that is
  /// not convolutional or not built in.
  NamedBackbone(std::string name, bool is_pretrained, const Assets* stored);

  /// How images were prepared for its weights (mean, stddev). Nothing if it is not pretrained, and nothing for a
  /// checkpoint, which has its own preprocessing.
  std::optional<DataInfo> images() const;

  struct Shape {
    std::int64_t channels = 3;
    std::int64_t last_stride = 32;  ///< As it would be without dilation.
    std::int64_t output_stride = 32;
  };

  /// Initialised as its family does. Its features are the last map at each stride (2 if it has one, 4, 8, 16, 32) up to
  /// `last_stride`, finest first, as timm's features_only gives them; later layers are left out. The graph's `outputs`
  /// are those edges, in that order.
  ///
  /// With an output_stride of 8 or 16, a ResNet's last stages are dilated as by torchvision's
  /// replace_stride_with_dilation. Each stage still gives a feature, with its true stride. Other families throw BadKey.
  ImageBackbone build(const Shape& shape, RandomKey key) const;

  /// For a new run: assigns the pretrained weights to the tensors under `prefix` ("backbone") of model.root. Always:
  /// keeps in model.assets what `stored` will need.
  void load_into(Model& model, const std::string& prefix) const;

 private:
  void read_config(Node config, const std::string& place);
  void choose_architecture(const std::string& architecture);
  /// With all its stages, and not initialised.
  ImageBackbone whole(const Shape& shape) const;
  /// Patterns of the stored tensors that belong to the head, or to stages that are not among `used`.
  std::vector<std::string> spare_tensors(const std::vector<std::string>& used) const;

  std::string name_;
  std::string source_;  ///< The folder or Hub id of its weights.
  bool loads_weights_;
  std::optional<Node> config_;
  // One of the two is set.
  const TimmArchitecture* timm_ = nullptr;
  std::shared_ptr<const ImageConfig> transformers_;
  std::optional<DataInfo> timm_images_;
  double drop_path_ = 0;
};

}  // namespace trainctl
