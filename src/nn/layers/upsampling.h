#pragma once

#include "core/layer.h"
#include "nn/layers/upsampling_mode.h"

namespace trainctl {

/// PyTorch's `interpolate`, without aligned corners.
Tensor upsampled(const Tensor& images, std::int64_t height, std::int64_t width, UpsamplingMode mode);

/// Enlarges images by a whole factor.
LayerPtr upsample_layer(std::int64_t scale, UpsamplingMode mode);
/// Gives its first input the height and width of its second.
LayerPtr resize_to_layer(UpsamplingMode mode);
/// Cuts its first input down to the height and width of its second, from the top left.
LayerPtr crop_to_layer();
LayerPtr concat_layer(std::int64_t dimension);

struct TransposedConvOptions {
  std::int64_t kernel = 2;
  std::int64_t stride = 2;
  std::int64_t padding = 0;
  std::int64_t output_padding = 0;
  bool bias = true;
};

/// Its weight has the inputs first, so the passes that rewrite an AffineLayer leave it alone.
class ConvTranspose2d final : public Layer {
 public:
  ConvTranspose2d(std::int64_t inputs, std::int64_t outputs, const TransposedConvOptions& options = {});

  std::string kind() const override { return "conv_transpose2d"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight_}, {"bias", bias_}}; }
  void initialize(RandomKey key) override;

 private:
  TransposedConvOptions options_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace trainctl
