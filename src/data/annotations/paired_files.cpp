#include "data/annotations/paired_files.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/log.h"
#include "data/annotations/folder_names.h"
#include "data/annotations/image_index.h"
#include "data/annotations/yolo_text.h"
#include "data/image/image_listing.h"

namespace trainctl {

namespace {

bool is_annotation_file(const std::string& file, BoxFormat format) {
  return has_ending(file, format == BoxFormat::voc ? ".xml" : ".txt");
}

/// Splits may share a folder of images or of annotations. These are the names of the files in all the splits, if `own`
/// is one split's folder and `shared` is not.
std::unordered_set<std::string> names_in_all_splits(const fs::path& own, const fs::path& shared, const auto& counts) {
  std::unordered_set<std::string> names;
  const fs::path to_shared = shared.lexically_relative(own.parent_path());
  if (role_of(own.filename()) == SplitRole::none || role_of(to_shared) != SplitRole::none) return names;
  for (const fs::path& folder : FolderContents(own.parent_path()).folders) {
    if (role_of(folder.filename()) == SplitRole::none) continue;
    for (const std::string& file : files_below(folder)) {
      if (counts(file)) names.insert(pairing_key(fs::path(file).filename()));
    }
  }
  return names;
}

/// Gives the images their annotation files, and returns those that are left over.
std::vector<std::string> attach_annotations(std::vector<StatedImage>& images, const PairedFolders& folders,
                                            BoxFormat format) {
  const ImageIndex index(files_in(images, &StatedImage::file), folders.images);
  std::vector<std::string> left_over;
  for (const std::string& file : files_below(folders.annotations)) {
    if (!is_annotation_file(file, format)) continue;
    std::vector<std::size_t> found = index.find(below_folder(file, folders.annotations));
    if (found.size() > 1 && is_image_name(fs::path(file).stem())) {
      std::erase_if(found, [&](std::size_t i) { return fs::path(images[i].file).filename() != fs::path(file).stem(); });
    }
    if (found.empty()) {
      // Text files may also be lists, names of classes, or notes.
      if (format == BoxFormat::voc || looks_like_yolo(file)) left_over.push_back(file);
      continue;
    }
    StatedImage& image = images[found[0]];
    if (found.size() > 1) {
      throw Error(ExitCode::bad_data, file, ": may belong to ", image.file, " or to ", images[found[1]].file,
                  "; remove or rename one of them, or set `images`");
    }
    if (!image.annotation_file.empty()) {
      throw BadKey("annotations", image.file, " has two annotation files, ", image.annotation_file, " and ", file,
                   "; name the folder of those to take");
    }
    image.annotation_file = file;
  }
  return left_over;
}

void refuse_left_over(std::vector<std::string> files, const PairedFolders& folders) {
  if (files.empty()) return;
  const auto elsewhere = names_in_all_splits(folders.images, folders.annotations, is_image_name);
  std::erase_if(files, [&](const fs::path& file) { return elsewhere.contains(pairing_key(file.filename())); });
  if (files.empty()) return;
  const std::string others = files.size() > 1 ? cat(", nor have ", with_commas(std::ssize(files) - 1), " more") : "";
  throw Error(ExitCode::bad_data, files[0], ": has no image of its name in ", folders.images, others,
              "; add the image, remove the annotation, or set `images` or `list`");
}

/// VOC's tools write a file for each image that was looked at, so an image without one may well show objects. YOLO's
/// write none for a background. But backgrounds are seldom more than a tenth of a data set: beyond that, the labels may
/// be unfinished or misplaced.
Unlabelled usual_meaning(const std::string& finding, bool are_many, const PairedFolders& folders, BoxFormat format) {
  if (format == BoxFormat::yolo) {
    if (are_many) {
      throw BadKey("unlabelled", "missing; ", finding,
                   ". Write background if they show no object, or skip if they are not labelled yet. An empty .txt "
                   "file also marks a background");
    }
    log::warning(finding, ", so they count as showing no object; set unlabelled: skip if they are not labelled yet");
    return Unlabelled::background;
  }
  if (folders.list) {
    throw Error(ExitCode::bad_data, finding, "; add the files, take them out of ", *folders.list,
                ", or set `unlabelled`");
  }
  log::warning(finding, ", so they are left out; set unlabelled: background if they show no object");
  return Unlabelled::skip;
}

void settle_unannotated(std::vector<StatedImage>& images, const PairedFolders& folders, BoxFormat format,
                        std::optional<Unlabelled> written) {
  std::vector<std::string> bare;
  for (const StatedImage& image : images) {
    if (image.annotation_file.empty()) bare.emplace_back(below_folder(image.file, folders.images));
  }
  if (bare.empty()) return;
  const std::string finding =
      cat(folders.annotations, ": has no ", format == BoxFormat::voc ? ".xml" : ".txt", " file for ",
          with_commas(std::ssize(bare)), " of ", counted(std::ssize(images), "image"), " (", few_of(bare, 2), ')');
  if (bare.size() == images.size()) {
    throw Error(ExitCode::bad_data, finding, "; name each file as its image, or set `annotations` and `images`");
  }
  const bool are_many = 10 * bare.size() > images.size();
  const Unlabelled meaning = written ? *written : usual_meaning(finding, are_many, folders, format);
  if (meaning == Unlabelled::background) return;
  std::erase_if(images, [](const StatedImage& image) { return image.annotation_file.empty(); });
}

}  // namespace

std::vector<StatedImage> pair_files(const PairedFolders& folders, BoxFormat format,
                                    std::optional<Unlabelled> unlabelled) {
  std::vector<StatedImage> images;
  for (std::string& file : files_below(folders.images)) {
    if (is_image_name(file)) images.push_back({.file = std::move(file)});
  }
  if (images.empty()) throw BadKey("images", folders.images, " holds no images; name the folder that does");
  std::vector<std::string> left_over = attach_annotations(images, folders, format);
  if (folders.list) {
    keep_listed(images, &StatedImage::file, &StatedImage::annotation_file, folders.images, *folders.list);
  } else {
    refuse_left_over(std::move(left_over), folders);
    refuse_several_splits(files_in(images, &StatedImage::file), folders.images);
    const auto counts = [&](const std::string& file) { return is_annotation_file(file, format); };
    const auto elsewhere = names_in_all_splits(folders.annotations, folders.images, counts);
    std::erase_if(images, [&](const StatedImage& image) {
      return image.annotation_file.empty() && elsewhere.contains(pairing_key(fs::path(image.file).filename()));
    });
  }
  settle_unannotated(images, folders, format, unlabelled);
  return images;
}

std::optional<fs::path> find_paired_images(const fs::path& annotations, const fs::path& root) {
  if (auto named = image_folder_for(annotations); named && has_images_below(*named)) return named;
  if (has_images_below(annotations)) return annotations;
  if (role_of(annotations.filename()) != SplitRole::none) {
    if (auto shared = image_folder_for(annotations.parent_path()); shared && has_own_images(*shared)) return shared;
  }
  fs::path above = annotations.parent_path();
  if (!lies_within(above, root)) return std::nullopt;
  if (has_own_images(above)) return above;
  std::vector<fs::path> siblings = FolderContents(above).folders;
  std::erase_if(siblings, [&](const fs::path& sibling) {
    return are_other_splits(role_of(sibling.filename()), role_of(annotations.filename())) || !has_images_below(sibling);
  });
  if (siblings.size() == 1) return siblings[0];
  // `train` and `val` may lie beside one folder of annotations.
  const auto is_split = [](const fs::path& sibling) { return role_of(sibling.filename()) != SplitRole::none; };
  if (!siblings.empty() && std::ranges::all_of(siblings, is_split)) return above;
  return std::nullopt;
}

}  // namespace trainctl
