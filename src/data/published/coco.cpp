#include "data/dense/boxed_images.h"
#include "data/dense/dense_data.h"
#include "data/image/image_files.h"
#include "data/published/dense_sets.h"

namespace trainctl {

namespace {

/// SSD's crop (Liu and others, 2016). It draws a least IoU, and then a window that overlaps every box by more and holds
/// the centre of one. One draw in seven keeps the whole image.
BoundingBox ssd_window(const AnnotatedImage& image, RandomKey key) {
  constexpr std::array<float, 6> least_overlaps = {-1, 0.1F, 0.3F, 0.5F, 0.7F, 0.9F};
  const BoundingBox whole{.right = static_cast<float>(image.width), .bottom = static_cast<float>(image.height)};
  for (std::int64_t attempt = 0;; ++attempt) {
    const RandomKey draws = key.with(attempt);
    const auto choice = static_cast<std::size_t>(draws.below(0, 7));
    if (choice == least_overlaps.size()) return whole;
    const float wide = std::lerp(0.3F, 1.0F, draws.uniform(1));
    const float high = std::lerp(0.3F, 1.0F, draws.uniform(2));
    if (wide > 2 * high || high > 2 * wide) continue;
    const float left = (1 - wide) * draws.uniform(3) * whole.right;
    const float top = (1 - high) * draws.uniform(4) * whole.bottom;
    const BoundingBox window{left, top, left + (wide * whole.right), top + (high * whole.bottom)};
    const auto overlaps = [&](const AnnotatedBox& one) {
      return intersection_over_union(one.box, window) > least_overlaps.at(choice);
    };
    const auto is_centred_inside = [&](const AnnotatedBox& one) {
      const float x = (one.box.left + one.box.right) / 2;
      const float y = (one.box.top + one.box.bottom) / 2;
      return x > window.left && x < window.right && y > window.top && y < window.bottom;
    };
    if (std::ranges::all_of(image.boxes, overlaps) && std::ranges::any_of(image.boxes, is_centred_inside)) {
      return window;
    }
  }
}

ImageView ssd_view(const AnnotatedImage& image, const DataInfo& info, RandomKey key) {
  const BoundingBox window = ssd_window(image, key.with("window"));
  const double across = static_cast<double>(info.input_shape[2]) / window.width();
  const double down = static_cast<double>(info.input_shape[1]) / window.height();
  return {.width = std::llround(across * static_cast<double>(image.width)),
          .height = std::llround(down * static_cast<double>(image.height)),
          .left = -static_cast<std::int64_t>(across * window.left),
          .top = -static_cast<std::int64_t>(down * window.top),
          .is_mirrored = key.with("flip").below(0, 2) == 1};
}

struct Coco final : PublishedData {
  static constexpr std::string_view key = "coco";
  static constexpr std::string_view summary =
      "COCO 2017's boxes, from train2017, val2017 and annotations, prepared as for SSD.";

  std::int64_t image_size = 300;

  void describe(Fields& f) override {
    f("image_size", image_size, "The side of the square that an image is stretched to.", {.min = 1, .max = 16384});
    PublishedData::describe(f);
  }
  bool reads_files() const override { return true; }
  std::optional<TargetKind> own_targets() const override { return TargetKind::boxes; }

  DatasetPtr open(const Opening& opening) const override {
    if (!opening.datadir) {
      throw BadKey("datadir", "missing; name the folder that holds train2017, val2017 and annotations");
    }
    const std::string split = is_train.value() ? "train2017" : "val2017";
    const fs::path file = *opening.datadir / "annotations" / cat("instances_", split, ".json");
    if (!path_exists(file)) {
      throw Error(ExitCode::bad_data, file, ": no such file; set datadir to the folder of COCO 2017");
    }
    BoxAnnotations read = read_box_annotations(
        {.path = file, .images = fs::absolute(*opening.datadir / split), .drawn_on = DrawnOn::stored});

    DataInfo info{.input_shape = {3, image_size, image_size}, .kind = DataKind::images, .resize = ImageResize::stretch};
    ImageLevels().apply(info, false);
    const DataInfo* fitted = fitted_for_targets(opening, TargetKind::boxes);
    if (fitted != nullptr) info = *fitted;
    TargetInfo target = box_targets(read, fitted != nullptr ? &fitted->target : nullptr);
    const std::shared_ptr<const ImageFiles> files = dense_image_files(files_of(read.images), info);
    return boxed_images(std::move(read.images), files, std::move(target),
                        {.draw_view = ssd_view,
                         .jitter = {.brightness = 0.125, .contrast = 0.5, .saturation = 0.5, .hue = 0.05},
                         .keeps_by_centre = true});
  }
};

}  // namespace

Kind coco_kind() { return kind<Coco>(); }

}  // namespace trainctl
