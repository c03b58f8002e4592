#include "data/dense/dense_data.h"

#include "data/image/image_files.h"
#include "io/files/digest.h"

namespace trainctl {

void DenseData::describe(Fields& f) {
  f("images", images, "The folder of images, from `path`. Default: the one that is named so.");
  f("list", list, "A text file, from `path`, that names the images to take, one on each line.");
  f("drawn_on", drawn_on,
    "Whether images with an EXIF orientation were labelled upright or as stored, where their sizes cannot tell. "
    "Default: as the other images' sizes show, and upright for YOLO.",
    {.since = 2});
  f("image_size", image_size, "The side of a sample in pixels, or [height, width]. Default: the model's, or 320.",
    {.min = 1, .max = 16384});
  f("resize", resize,
    "fit scales an image into the sample and pads the rest. stretch fills the sample. tiles, for masks, keeps the "
    "image's scale and takes it piece by piece. Default: the model's, or fit.");
  levels.describe(f);
  f("random_scale", augmentation.random_scale,
    "In training, enlarge or shrink each image by a factor of up to 1 plus this, and place it at random.",
    {.min = 0, .max = 7});
  f("vertical_flip", augmentation.vertical_flip, "In training, turn half of the images upside down.");
  describe_augmentation(f, augmentation.flip, augmentation.jitter);
  FolderData::describe(f);
}

void DenseData::resolve(Checker& check) {
  levels.resolve(check);
  if (image_size && check.is_valid("image_size") && (image_size->empty() || image_size->size() > 2)) {
    check.fail("image_size", "takes one length or two; write it like 320 or [256, 320]");
  }
}

DataInfo DenseData::preprocessing(const Opening& opening) const {
  constexpr std::int64_t usual_side = 320;
  const DataInfo* known = opening.fitted_images();
  if (known == nullptr && opening.needs.images) known = &*opening.needs.images;
  DataInfo info{.input_shape = {3, usual_side, usual_side}, .kind = DataKind::images, .resize = ImageResize::fit};
  if (known != nullptr) {
    info.input_shape[0] = known->input_shape[0];
    info.mean = known->mean;
    info.stddev = known->stddev;
    info.bit_depth = known->bit_depth;
  }
  // A classifier's size is that of a crop.
  if (known != nullptr && known->resize) {
    info.input_shape = known->input_shape;
    info.resize = known->resize;
  }
  if (const DataInfo* fitted = fitted_for_targets(opening, own_targets().value())) info.target = fitted->target;
  if (image_size) info.input_shape = {info.input_shape[0], image_size->front(), image_size->back()};
  if (resize) info.resize = resize;
  levels.apply(info, known != nullptr && known->mean.empty());
  return info;
}

std::shared_ptr<const ImageFiles> DenseData::open_image_files(const std::vector<std::string>& files,
                                                              const DataInfo& info, const Opening& opening) const {
  const std::shared_ptr<ImageFiles> opened = dense_image_files(files, info);
  if (opening.fitted_images() == nullptr || opening.refits_targets) levels.fit(*opened, located(opening));
  return opened;
}

const DataInfo* fitted_for_targets(const Opening& opening, TargetKind kind) {
  const bool is_fitted = opening.fitted != nullptr && opening.fitted->target.kind == kind && !opening.refits_targets;
  return is_fitted ? opening.fitted : nullptr;
}

std::vector<std::int64_t> rarest_classes(const std::vector<std::vector<std::int64_t>>& classes_of_samples) {
  std::map<std::int64_t, std::int64_t> samples_with;
  for (const std::vector<std::int64_t>& classes : classes_of_samples) {
    for (const std::int64_t label : classes) ++samples_with[label];
  }
  std::vector<std::int64_t> rarest;
  rarest.reserve(classes_of_samples.size());
  for (const std::vector<std::int64_t>& classes : classes_of_samples) {
    rarest.push_back(
        classes.empty() ? 0 : std::ranges::min(classes, {}, [&](std::int64_t label) { return samples_with[label]; }));
  }
  return rarest;
}

std::uint32_t key_of_name_and_target(const std::filesystem::path& file, std::uint64_t target) {
  return static_cast<std::uint32_t>(hash_with(xxh3_bits(file.stem().native()), target));
}

std::shared_ptr<ImageFiles> dense_image_files(const std::vector<std::string>& files, DataInfo info) {
  std::vector<ImageFiles::Sample> samples;
  samples.reserve(files.size());
  for (const std::string& file : files) samples.push_back({file});
  info.target = {};  // A key must not depend on the names of the classes.
  return std::make_shared<ImageFiles>(std::move(info), std::move(samples));
}

}  // namespace trainctl
