#include <ATen/ops/nonzero.h>

#include <set>

#include "core/dataset.h"
#include "data/dense/box_folder.h"
#include "data/dense/mask_folder.h"
#include "io/images/mask.h"
#include "support/support.h"

namespace trainctl::test {

namespace {

/// A black image of 90 by 60 with a white rectangle from (20, 10) to (50, 30), with its mask and its box.
struct WhiteRectangle : TempFolder {
  WhiteRectangle() {
    StoredMask mask{.width = 90, .height = 60};
    for (std::int64_t pixel = 0; pixel < mask.width * mask.height; ++pixel) {
      const std::int64_t x = pixel % mask.width;
      const std::int64_t y = pixel / mask.width;
      mask.values.push_back(x >= 20 && x < 50 && y >= 10 && y < 30 ? 255 : 0);
    }
    for (const std::string folder : {"images", "masks"}) {
      make_folder(path() / folder);
      write_file(path() / folder / "a.png", encode_mask_png(mask));
    }
    write_file(path() / "boxes.json",
               R"({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "white"}],
      "annotations": [{"image_id": 1, "category_id": 1, "bbox": [20, 10, 30, 20]}]})");
  }

  /// White is then 1, and both black and padding are 0.
  DatasetPtr open_augmented(DenseData& data, ImageResize resize) const {
    data.path = path();
    data.images = "images";
    data.image_size = {{48, 64}};
    data.resize = resize;
    data.levels.mean = {{0.0}};
    data.levels.stddev = {{1.0}};
    data.augmentation = {.flip = true, .vertical_flip = true, .random_scale = 1};
    return data.open({});
  }
};

}  // namespace

TEST_CASE("a mask follows its image through every view, and is never interpolated") {
  const WhiteRectangle files;
  for (const ImageResize resize : {ImageResize::fit, ImageResize::stretch, ImageResize::tiles}) {
    MaskFolder folder;
    folder.masks = "masks";
    const DatasetPtr data = files.open_augmented(folder, resize);
    std::set<std::int64_t> areas;
    for (std::int64_t seed = 0; seed < 100; ++seed) {
      const Batch batch = data->gather(std::array<std::int64_t, 1>{0}, RandomKey(seed));
      const Tensor grey = batch.inputs[0][0][0];
      const Tensor mask = batch.targets[0];
      const Tensor is_white = mask.eq(1);
      REQUIRE(is_white.logical_or(mask.eq(0)).logical_or(mask.eq(ignored_target)).all().item<bool>());
      REQUIRE_FALSE(is_white.logical_and(grey.lt(0.2)).any().item<bool>());
      REQUIRE_FALSE(is_white.logical_not().logical_and(grey.gt(0.6)).any().item<bool>());
      areas.insert(is_white.sum().item<std::int64_t>());
    }
    CHECK(areas.size() > 30);
  }
}

TEST_CASE("a box follows its image through every view") {
  const WhiteRectangle files;
  for (const ImageResize resize : {ImageResize::fit, ImageResize::stretch}) {
    trainctl::BoxFolder folder;
    folder.annotations = "boxes.json";
    const DatasetPtr data = files.open_augmented(folder, resize);
    int shown = 0;
    for (std::int64_t seed = 0; seed < 100; ++seed) {
      const Batch batch = data->gather(std::array<std::int64_t, 1>{0}, RandomKey(seed));
      const BoxRow box = *static_cast<const BoxRow*>(batch.targets.const_data_ptr());
      if (box.label < 0) continue;
      ++shown;
      const Tensor white = at::nonzero(batch.inputs[0][0][0].gt(0.5));
      const auto is_near = [](const Tensor& pixel, float edge) { return std::abs(pixel.item<float>() - edge) < 1; };
      REQUIRE(is_near(white.select(1, 1).min(), box.left));
      REQUIRE(is_near(white.select(1, 0).min(), box.top));
      REQUIRE(is_near(white.select(1, 1).max(), box.right - 1));
      REQUIRE(is_near(white.select(1, 0).max(), box.bottom - 1));
    }
    CHECK(shown > 80);
  }
}

}  // namespace trainctl::test
