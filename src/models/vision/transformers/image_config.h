#pragma once

#include "config/fields.h"

namespace trainctl {

class Graph;
struct ImageBackbone;

struct ImageClassifierOptions {
  std::vector<std::int64_t> input_shape;
  std::int64_t outputs = 0;
  bool gradient_checkpointing = false;
};

/// The config.json of one of the image models of `transformers`. An absent key has the default of its Python class.
struct ImageConfig : Hparams {
  struct Names {
    std::string python_class;  ///< With a head that classifies.
    std::string base_prefix;
    std::string head;
    std::string processor;  ///< The family of its usual image processor.
  };

  std::int64_t num_channels = 3;
  double initializer_range = 0.02;

  void describe(Fields& f) override;

  virtual Names names() const = 0;
  /// With the names that the Hub's files have. Throws BadKey for images or options that it cannot take.
  virtual Graph classifier(const ImageClassifierOptions& options) const = 0;
  /// Changes the keys of an export that follow from the images.
  virtual void adapt_to_images(Node& config, const std::vector<std::int64_t>& shape) const;
};

Kind vit_config_kind();
Kind dinov2_config_kind();
Kind resnet_config_kind();

/// By `model_type`.
const Registry& image_families();

/// Its `model_type` must be among those. Each key is obeyed, changes nothing, or is refused. `place` is for errors,
/// which count as bad data.
std::unique_ptr<ImageConfig> read_image_config(const Node& tree, const std::string& place);

/// `ResNetModel`, from a config of that type. Throws BadKey unless its four stages have strides of 4 to 32.
ImageBackbone transformers_resnet_backbone(const ImageConfig& config, std::int64_t channels,
                                           std::int64_t output_stride);

}  // namespace trainctl
