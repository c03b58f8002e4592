#include "data/annotations/paired_files.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/log.h"
#include "data/annotations/folder_names.h"
#include "data/annotations/yolo_text.h"
#include "data/image/image_listing.h"

// An image and its annotation file have the same key: the path below their folder, without the ending and without
// folders such as `images` and `labels`. Where the folders are nested differently, a name that only one image has will
// do.

namespace trainctl {

namespace {

std::string_view below_folder(std::string_view file, const fs::path& folder) {
  if (file.starts_with(folder.native())) file.remove_prefix(folder.native().size());
  return file.substr(file.starts_with('/') ? 1 : 0);
}

std::string pairing_key(fs::path relative) {
  if (has_ending(relative, ".txt") || has_ending(relative, ".xml")) relative.replace_extension();
  if (is_image_name(relative)) relative.replace_extension();
  std::string key;
  for (const fs::path& name : relative.parent_path()) {
    if (const std::string rest = name_without_kind(name); !rest.empty()) key += rest + '/';
  }
  return key + relative.filename().native();
}

std::string last_name_of(const std::string& key) { return key.substr(key.rfind('/') + 1); }

/// By its two nearest folders, as in `train/images` or `images/train`.
SplitRole role_of_file(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return role_of(folder.parent_path().filename() / folder.filename());
}

/// Finds images by a path that was written elsewhere, or by that of their annotation file.
class ImageIndex {
 public:
  ImageIndex(const std::vector<StatedImage>& images, const fs::path& folder) {
    for (std::size_t index = 0; index < images.size(); ++index) {
      const fs::path relative = below_folder(images[index].file, folder);
      const std::string key = pairing_key(relative);
      by_key_[key].push_back(index);
      by_name_[last_name_of(key)].push_back(index);
      roles_.push_back(role_of_file(images[index].file));
    }
  }

  std::vector<std::size_t> find(std::string_view written) const {
    const std::vector<std::string> tails = path_tails(written);
    if (tails.empty()) return {};
    std::vector<std::size_t> found = by_longest_tail(tails);
    // Splits may use the same names.
    const SplitRole role = role_of_file(tails.front());
    std::erase_if(found, [&](std::size_t index) { return are_other_splits(role, roles_[index]); });
    return found;
  }

 private:
  std::vector<std::size_t> by_longest_tail(const std::vector<std::string>& tails) const {
    for (const std::string& tail : tails) {
      if (const auto found = by_key_.find(pairing_key(tail)); found != by_key_.end()) return found->second;
    }
    const auto named = by_name_.find(pairing_key(tails.back()));
    return named == by_name_.end() ? std::vector<std::size_t>() : named->second;
  }

  std::unordered_map<std::string, std::vector<std::size_t>> by_key_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_name_;
  std::vector<SplitRole> roles_;
};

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
  const ImageIndex index(images, folders.images);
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

void refuse_several_splits(const std::vector<StatedImage>& images, const fs::path& folder) {
  std::map<SplitRole, std::string> splits;
  fs::path last;
  for (const StatedImage& image : images) {
    const fs::path parent = fs::path(below_folder(image.file, folder)).parent_path();
    if (std::exchange(last, parent) != parent) splits.emplace(role_of(parent), folder / parent);
  }
  splits.erase(SplitRole::none);
  if (splits.size() < 2) return;
  std::vector<std::string> choices;
  choices.reserve(splits.size());
  for (const auto& [role, choice] : splits) choices.push_back(choice);
  throw BadKey("images", folder, " holds several splits; name one of ", join(choices, ", "));
}

/// VOC's tools write a file for each image that was looked at, so an image without one may well show objects. YOLO's
/// write none for a background. But where most images have none, the labels are unfinished or misplaced.
void settle_unannotated(std::vector<StatedImage>& images, const PairedFolders& folders, BoxFormat format) {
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
  if (format == BoxFormat::yolo) {
    if (2 * bare.size() > images.size()) {
      throw Error(ExitCode::bad_data, finding,
                  "; write an empty one for each image that shows no object, or name the labelled images in `list`");
    }
    log::warning(finding, ", so they count as showing no object; remove any that are not yet labelled");
    return;
  }
  if (folders.list) throw Error(ExitCode::bad_data, finding, "; add the files, or take them out of ", *folders.list);
  log::warning(finding, ", so they are left out; an image that shows no object needs a file without objects");
  std::erase_if(images, [](const StatedImage& image) { return image.annotation_file.empty(); });
}

}  // namespace

void keep_listed(std::vector<StatedImage>& images, const fs::path& folder, const fs::path& list) {
  const ImageIndex index(images, folder);
  const std::vector<std::string> lines = read_trimmed_lines(list);
  std::set<std::size_t> listed;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    if (lines[line].empty()) continue;
    std::vector<std::size_t> found = index.find(lines[line]);
    // A mask may have the name of its image.
    const auto is_bare = [&](std::size_t i) { return images[i].annotation_file.empty(); };
    if (!std::ranges::all_of(found, is_bare)) std::erase_if(found, is_bare);
    if (found.size() != 1) {
      throw Error(ExitCode::bad_data, list, ':', line + 1, ": ", in_quotes(lines[line]), " names ",
                  found.empty() ? "none" : "several", " of the images in ", folder,
                  "; correct the line, or set `images`");
    }
    listed.insert(found[0]);
  }
  if (listed.empty()) throw Error(ExitCode::bad_data, list, ": names no image; write one on each line");
  std::vector<StatedImage> kept;
  kept.reserve(listed.size());
  for (const std::size_t i : listed) kept.push_back(std::move(images[i]));
  images = std::move(kept);
}

std::vector<StatedImage> pair_files(const PairedFolders& folders, BoxFormat format) {
  std::vector<StatedImage> images;
  for (std::string& file : files_below(folders.images)) {
    if (is_image_name(file)) images.push_back({.file = std::move(file)});
  }
  if (images.empty()) throw BadKey("images", folders.images, " holds no images; name the folder that does");
  std::vector<std::string> left_over = attach_annotations(images, folders, format);
  if (folders.list) {
    keep_listed(images, folders.images, *folders.list);
  } else {
    refuse_left_over(std::move(left_over), folders);
    refuse_several_splits(images, folders.images);
    const auto counts = [&](const std::string& file) { return is_annotation_file(file, format); };
    const auto elsewhere = names_in_all_splits(folders.annotations, folders.images, counts);
    std::erase_if(images, [&](const StatedImage& image) {
      return image.annotation_file.empty() && elsewhere.contains(pairing_key(fs::path(image.file).filename()));
    });
  }
  settle_unannotated(images, folders, format);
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
