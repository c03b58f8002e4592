#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct VitSmall final : GraphModel {
  static constexpr std::string_view key = "vit_small_patch16";
  static constexpr std::string_view summary =
      "Composer's small vision transformer, with the names of vit_pytorch 0.27. For pretrained weights, use timm.";

  std::optional<std::int64_t> image_size;
  std::optional<std::int64_t> channels;
  double dropout = 0;
  double embedding_dropout = 0;

  void describe(Fields& f) override {
    f("image_size", image_size, "The side of an image, a multiple of 16. Left out, it comes from the data.",
      {.min = 16, .max = 16384});
    f("channels", channels, "Of an image. Left out, it comes from the data.", {.min = 1});
    f("dropout", dropout, "Dropout inside the blocks.", {.min = 0, .below = 1});
    f("embedding_dropout", embedding_dropout, "Dropout before them.", {.min = 0, .below = 1});
    GraphModel::describe(f);
  }
  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
