#include "data/image/image_folder.h"

#include "base/log.h"
#include "data/class_order.h"
#include "data/image/channel_statistics.h"
#include "data/image/image_depth.h"
#include "data/image/image_files.h"
#include "data/image/image_labels.h"
#include "data/image/image_layout.h"
#include "data/image/image_listing.h"
#include "data/wanted_targets.h"
#include "io/tabular/name_index.h"

namespace trainctl {

namespace {

std::vector<std::string> class_names_for(const std::vector<ClassFolder>& classes, const ModelNeeds& needs) {
  std::vector<std::string> names(classes.size());
  std::ranges::transform(classes, names.begin(), &ClassFolder::name);
  try {
    return classes_for_model(names, needs);
  } catch (const BadKey&) {
    // Its remedy has keys that only models for text have.
    throw BadKey("path", "its classes (", few_of(names), ") are not those of the pretrained model's head (",
                 few_of(needs.head_classes), "); set the model's new_head: true, or name the folders after them");
  }
}

/// With `is_new`, it gives `info` the folders for classes.
std::vector<ImageFiles::Sample> samples_by_folder(const fs::path& root, const ModelNeeds& needs, bool is_new,
                                                  DataInfo& info) {
  if (!is_new && info.target.is_dense()) {
    throw BadKey("", "gives a class for each image, but the model is trained for ", info.target.objective,
                 "; use the kind of data that it was trained on");
  }
  if (!is_new && !info.target.has_classes()) {
    throw BadKey("labels", "missing; the model's targets are not one class an image, so name a table that has them");
  }
  std::vector<ClassFolder> classes = list_class_folders(root);
  if (is_new) {
    require_classes(root, classes);
    info.target = {.names = class_names_for(classes, needs)};
    info.target.num_classes = std::ssize(info.target.names);
  }
  while (std::ssize(info.target.names) < info.target.num_classes) {
    info.target.names.push_back(cat(info.target.names.size()));
  }

  std::vector<ImageFiles::Sample> samples;
  const NameIndex labels(info.target.names);
  for (ClassFolder& folder : classes) {
    const auto label = labels.find(folder.name);
    if (!label) {
      refuse_splits(root);
      throw Error(ExitCode::bad_data, root / folder.name, ": is none of the model's classes (",
                  few_of(info.target.names), "); rename or remove it, or train a new head with load_ignore_keys");
    }
    for (std::string& file : folder.files) samples.push_back({std::move(file), static_cast<std::int64_t>(*label)});
  }
  return samples;
}

std::vector<ImageFiles::Sample> unlabelled_samples(const fs::path& root) {
  refuse_splits(root);
  std::vector<ImageFiles::Sample> samples;
  for (std::string& file : list_images(root)) samples.push_back({std::move(file)});
  return samples;
}

/// Empty for one view.
std::vector<TensorInput> views_of(const ImageFolder& settings, const DataInfo& info, std::size_t trained_views) {
  if (settings.views.value_or(trained_views) < 2) return {};
  if (!settings.augmentation.changes_images()) {
    throw BadKey("views", "the two views would be the same; set random_crop, flip or a jitter of the colours");
  }
  return {{"view1", info.input_shape}, {"view2", info.input_shape}};
}

}  // namespace

void ImageFolder::describe(Fields& f) {
  f.required("path", path, "The folder that holds the classes' folders, or with `labels` the images.");
  f("labels", labels, "A table with a row for each image, which gives the targets in place of the folders.",
    {.since = 2});
  f("file_column", file_column,
    "Its column of file names, with or without their endings. Default: the one that has them.", {.since = 2});
  f("target", target, "Its column to predict, or a list of them. Default: the only other one.", {.since = 2});
  f("crop_size", crop_size, "The side of a sample in pixels, or [height, width]. Default: the model's, or 224.",
    {.min = 1, .max = 16384});
  f("resize_size", resize_size,
    "The shorter side is resized to this before the centre is cropped. Default: the model's, or crop_size.",
    {.min = 1, .max = 16384});
  f("interpolation", interpolation, "The filter that resizes. Default: the model's, or bilinear.", {.since = 2});
  f("crop_mode", crop_mode,
    "center keeps the proportions in resizing, and squash gives the image the sample's. Default: the model's, or "
    "center.",
    {.since = 2});
  levels.describe(f);
  f("background", background,
    "The grey behind what is transparent, from 0 to 255. Default: transparency is disregarded, as in torchvision.",
    {.min = 0, .max = 255});
  f("random_crop", augmentation.random_crop, "In training, crop at random, keeping at least this share of the area.",
    {.above = 0, .max = 1});
  describe_augmentation(f, augmentation.flip, augmentation.jitter);
  f("views", views,
    "2 gives the model two inputs, each augmented on its own. Default: 1, or for evaluation the training data's.",
    {.min = 1, .max = 2, .since = 2});
  f("skip_bad", skip_bad, skip_bad_help);
  FolderData::describe(f);
}

void ImageFolder::resolve(Checker& check) {
  if (!labels && (target || file_column)) {
    check.fail(target ? "target" : "file_column",
               "needs a table of labels; name that with `labels`, or remove this key");
  }
  levels.resolve(check);
  if (!crop_size || !check.is_valid("crop_size")) return;
  if (crop_size->empty() || crop_size->size() > 2) {
    check.fail("crop_size", "takes one length or two; write it like 224 or [96, 128]");
  } else if (resize_size && *resize_size < std::ranges::min(*crop_size)) {
    check.fail("resize_size", "is less than crop_size; raise it, or leave it out");
  }
}

DataInfo ImageFolder::preprocessing(const Opening& opening) const {
  const DataInfo* fitted = opening.fitted_images();
  if (fitted == nullptr && opening.needs.images) fitted = &*opening.needs.images;
  DataInfo info = fitted != nullptr ? *fitted : DataInfo{.input_shape = {3, 224, 224}};
  const std::int64_t side_before = std::min(info.input_shape[1], info.input_shape[2]);
  info.kind = DataKind::images;
  info.resize.reset();
  info.inputs.clear();
  info.interpolation = interpolation.value_or(info.interpolation);
  info.crop_mode = crop_mode.value_or(info.crop_mode);
  levels.apply(info, fitted != nullptr && fitted->mean.empty());
  if (crop_size) info.input_shape = {info.input_shape[0], crop_size->front(), crop_size->back()};
  const std::int64_t side = std::min(info.input_shape[1], info.input_shape[2]);
  info.resize_size = resize_size.value_or(std::max(side, info.resize_size * side / side_before));
  if (background) info.background = background;
  return info;
}

DatasetPtr ImageFolder::open(const Opening& opening) const {
  DataInfo info = preprocessing(opening);
  const fs::path root = located(opening);
  const bool is_new = opening.fitted_images() == nullptr || opening.refits_targets;
  const ModelNeeds& needs = opening.needs;
  info.inputs = views_of(*this, info, is_new ? 1 : opening.fitted->inputs.size());
  const bool has_no_targets = is_new ? needs.takes_named_targets && needs.heads.empty() && !wants_unnamed_target(needs)
                                     : info.target.each().empty();
  std::shared_ptr<ImageFiles> images;
  if (has_no_targets && !labels) {
    info.target = named_targets({});
    images = std::make_shared<ImageFiles>(std::move(info), unlabelled_samples(root), augmentation);
  } else if (labels) {
    ImageLabels listed = read_image_labels(*this, root, opening, is_new);
    images = std::make_shared<ImageFiles>(std::move(info), std::move(listed.samples), augmentation);
    images->take_targets_from(std::move(listed.table));
  } else {
    std::vector<ImageFiles::Sample> samples = samples_by_folder(root, opening.needs, is_new, info);
    images = std::make_shared<ImageFiles>(std::move(info), std::move(samples), augmentation);
  }
  if (is_new) levels.fit(*images, root);
  if (skip_bad) images->skip_bad_files();
  return images;
}

}  // namespace trainctl
