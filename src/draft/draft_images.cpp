#include <cmath>

#include "base/log.h"
#include "data/image/image_files.h"
#include "data/image/image_folder.h"
#include "data/image/image_layout.h"
#include "draft/draft.h"
#include "draft/photo_backbones.h"
#include "draft/small_convnet.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

constexpr std::int64_t largest_side = 64;  // For a small network from scratch, which then trains in minutes.

/// The numbers are medians.
struct Look {
  std::int64_t shorter_side = 0;
  double aspect = 1;      ///< The width over the height.
  double elongation = 1;  ///< The longer side over the shorter.
  bool has_colour = false;
};

template <class Number>
Number median_of(std::vector<Number> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Looks at a few images, spread over the data.
Look look_at(const ImageFiles& images) {
  constexpr std::int64_t looks = 32;
  Look look;
  std::vector<std::int64_t> sides;
  std::vector<double> aspects;
  std::vector<double> elongations;
  for (std::int64_t index = 0; index < images.size(); index += (images.size() / looks) + 1) {
    try {
      const std::string bytes = read_image_file(images.sample(index).file);
      const EncodedImage encoded(bytes);
      const Image image = encoded.decode({.most_shrinking = 8});
      image.with_values([&](const auto* values) {
        for (std::int64_t at = 0; at < 3 * image.box.width * image.box.height; at += 3) {
          look.has_colour = look.has_colour || values[at] != values[at + 1] || values[at] != values[at + 2];
        }
      });
      sides.push_back(std::min(encoded.width(), encoded.height()));
      aspects.push_back(static_cast<double>(encoded.width()) / static_cast<double>(encoded.height()));
      elongations.push_back(std::max(aspects.back(), 1 / aspects.back()));
    } catch (const BadImage& error) {
      throw Error(ExitCode::bad_data, images.sample(index).file, ": cannot be decoded: ", error.what(),
                  "; replace it, or leave such files out with --skip_bad");
    }
  }
  look.shorter_side = median_of(sides);
  look.aspect = median_of(aspects);
  look.elongation = median_of(elongations);
  return look;
}

/// The images' own shape, with no more pixels than the largest square has.
std::vector<std::int64_t> small_sample_size(const Look& look) {
  const double ratio = std::max(look.aspect, 1 / look.aspect);
  if (ratio < 1.2) return {std::min(look.shorter_side, largest_side)};
  const auto fitting = std::max<std::int64_t>(std::llround(largest_side / std::sqrt(ratio)), 8);
  const std::int64_t shorter = std::min(look.shorter_side, fitting);
  const std::int64_t longer = std::llround(static_cast<double>(shorter) * ratio);
  return look.aspect > 1 ? std::vector{shorter, longer} : std::vector{longer, shorter};
}

}  // namespace

Draft draft_for_images(ImageFolder& folder) {
  Draft draft;
  if (folder.labels) folder.labels = fs::absolute(*folder.labels).lexically_normal();
  if (const std::optional<SplitFolders> splits = folder.labels ? std::nullopt : find_splits(folder.path)) {
    folder.path = splits->training;
    if (splits->evaluation) {
      draft.val_data = cat("  image_folder:\n    path: ", in_quotes(splits->evaluation->native()),
                           folder.skip_bad ? "\n    skip_bad: true\n" : "\n");
    }
  }
  const auto images = std::static_pointer_cast<const ImageFiles>(folder.open(drafting()));
  const Look look = look_at(*images);
  // A crop would lose half of such an image or more.
  const bool is_elongated = look.elongation >= 2;
  if (is_elongated && !folder.crop_mode) folder.crop_mode = CropMode::squash;
  if (!folder.augmentation.random_crop && look.shorter_side > largest_side && !is_elongated) {
    folder.augmentation.random_crop = 0.5;
  }
  draft.target = images->info().target;
  const std::string count = counted(images->size(), "image");
  std::string what = cat("Predicts ", in_quotes(few_of(draft.target.columns)), " from ", count);
  if (draft.target.has_classes()) {
    const std::string found =
        cat(count, " into ", draft.target.num_classes, " classes: ", quoted_classes(draft.target));
    log::info(folder.path, ": sorting ", found);
    what = "Sorts " + found;
  }
  draft.about = cat(what, ". Their shorter side is about ", look.shorter_side, " pixels");
  draft.data = cat(
      folder.augmentation.flip ? "" : "    # flip: true  # If a mirrored image is of the same class.\n",
      folder.augmentation.jitter.brightness > 0 ? "" : "    # brightness: 0.2  # Also contrast, saturation and hue.\n");
  draft.samples = images->size();
  // Pretrained weights know neither thumbnails nor the values of a sensor.
  const std::int64_t side = folder.crop_size ? std::ranges::min(*folder.crop_size) : look.shorter_side;
  if (side > largest_side && images->info().bit_depth != 16) {
    draft_photo_fine_tuning(draft, folder, look.shorter_side);
    return draft;
  }
  if (!folder.crop_size) folder.crop_size = small_sample_size(look);
  if (!folder.levels.channels && !look.has_colour) folder.levels.channels = 1;
  draft_small_convnet(draft, std::ranges::min(*folder.crop_size));
  return draft;
}

}  // namespace trainctl
