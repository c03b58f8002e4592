#include "data/annotations/box_annotations.h"

#include <algorithm>
#include <set>

#include "data/annotations/box_splits.h"
#include "data/annotations/coco_images.h"
#include "data/annotations/coco_json.h"
#include "data/annotations/image_index.h"
#include "data/annotations/paired_files.h"
#include "data/annotations/voc_xml.h"

namespace trainctl {

namespace {

fs::path root_of(const BoxSource& source) {
  return is_existing_folder(source.path) ? source.path : source.path.parent_path();
}

std::string_view format_name(BoxFormat format) { return enum_names<BoxFormat>.at(static_cast<std::size_t>(format)); }

/// With absolute paths, which exist.
BoxSource checked_source(BoxSource source) {
  if (!path_exists(source.path)) {
    throw BadKey("path", source.path, " does not exist; name a folder, a COCO file or a YOLO data.yaml");
  }
  source.path = normal_path(source.path);
  const fs::path root = root_of(source);
  const auto settle = [&](const std::string& key, std::optional<fs::path>& path, const auto& fits, const char* kind) {
    if (!path) return;
    path = normal_path(root / *path);
    if (!fits(*path)) throw BadKey(key, *path, " is no ", kind, "; a relative path starts at ", root);
  };
  settle("annotations", source.annotations, path_exists, "file or folder");
  settle("images", source.images, is_existing_folder, "folder");
  settle("list", source.list, is_existing_file, "file");
  std::set<std::string_view> names;
  for (const std::string& name : source.class_names) {
    if (!names.insert(name).second) {
      throw BadKey("class_names", in_quotes(name), " is there twice; name each class once");
    }
  }
  return source;
}

[[noreturn]] void refuse_choices(const std::vector<BoxSplit>& splits, const fs::path& root) {
  const auto differs = [&](const auto member) {
    return std::ranges::any_of(splits,
                               [&](const BoxSplit& one) { return one.source.*member != splits[0].source.*member; });
  };
  std::vector<std::string> choices;
  std::string first_key;
  for (const BoxSplit& split : splits) {
    const BoxSource& source = split.source;
    std::vector<std::string> keys;
    const auto note = [&](const std::string& key, const std::optional<fs::path>& path) {
      if (path) keys.push_back(cat(key, ": ", path->lexically_relative(root)));
      if (path && first_key.empty()) first_key = key;
    };
    if (source.path != root && !source.images && !source.list) keys.push_back(cat("path: ", source.path));
    if (differs(&BoxSource::annotations)) note("annotations", source.annotations);
    if (differs(&BoxSource::images)) note("images", source.images);
    if (differs(&BoxSource::list)) note("list", source.list);
    if (differs(&BoxSource::format)) keys.push_back(cat("format: ", format_name(*source.format)));
    choices.push_back(cat('{', join(keys, ", "), '}'));
  }
  throw BadKey(first_key.empty() ? "format" : first_key, root, " holds several sets of boxes; choose one of ",
               few_of(choices, 12));
}

std::vector<BoxSplit> candidate_splits(const BoxSource& source, const fs::path& root) {
  const auto in_format = [&](std::vector<BoxSplit> splits) {
    std::erase_if(splits, [&](const BoxSplit& split) { return source.format && split.source.format != source.format; });
    return splits;
  };
  if (source.annotations) return in_format(find_box_splits(*source.annotations, root));
  if (!source.images && !source.list) return in_format(find_data_set_splits(root));
  std::vector<BoxSplit> splits;
  if (source.images) splits = in_format(find_splits_of_images(*source.images, root));
  if (source.images && splits.empty()) splits = in_format(find_box_splits(*source.images, root));
  if (splits.empty()) splits = in_format(find_box_splits(root, root));
  if (splits.empty()) splits = in_format(find_splits_of_images(root, root));
  return splits;
}

/// Leaves the splits that fit the keys which are given, and gives them those keys.
void narrow_splits(std::vector<BoxSplit>& splits, const BoxSource& given, const fs::path& root) {
  const SplitRole role = given.images ? role_of(given.images->lexically_relative(root)) : SplitRole::none;
  const auto is_other = [&](const BoxSplit& split) { return are_other_splits(split.role, role); };
  if (!given.list && !std::ranges::all_of(splits, is_other)) std::erase_if(splits, is_other);
  std::vector<BoxSplit> narrowed;
  for (BoxSplit& split : splits) {
    BoxSource& source = split.source;
    if (given.images || given.list) source.images = given.images;
    if (given.list) source.list = given.list;
    // A list may take its images from any of the folders.
    const bool joins = given.list && source.format != BoxFormat::coco;
    const auto same = std::ranges::find_if(narrowed, [&](const BoxSplit& other) {
      const bool has_same_files = other.source.annotations == source.annotations && other.source.path == source.path &&
                                  other.source.list == source.list && other.source.images == source.images;
      return other.source.format == source.format && (joins || has_same_files);
    });
    if (same == narrowed.end()) {
      narrowed.push_back(split);
    } else if (joins) {
      same->source.annotations = common_folder(*same->source.annotations, *source.annotations);
    }
  }
  splits = std::move(narrowed);
}

/// The one split of a folder that the keys mean.
BoxSource chosen_split(BoxSource source, const fs::path& root) {
  std::vector<BoxSplit> splits = candidate_splits(source, root);
  narrow_splits(splits, source, root);
  if (splits.size() > 1) refuse_choices(splits, root);
  if (splits.size() == 1) {
    const BoxSource& found = splits[0].source;
    source.path = found.path;
    source.annotations = found.annotations;
    source.images = found.images;
    source.list = found.list;
    source.format = found.format;
    return source;
  }
  if (!source.format || source.format == BoxFormat::coco) {
    const std::string wanted =
        source.format ? "COCO JSON file" : "COCO JSON file, Pascal VOC XML files or YOLO text files";
    throw BadKey(source.annotations ? "annotations" : "path", source.annotations.value_or(root), " holds no ", wanted,
                 " with boxes; export the labels in such a format, or set `annotations` and `format`");
  }
  // The format's own reader says best what is wrong with the files.
  if (!source.annotations) {
    const fs::path images = source.images.value_or(root);
    source.annotations = annotation_folder_for(images).value_or(images);
  }
  return source;
}

std::vector<StatedImage> paired_images_of(const BoxSource& split, const fs::path& root) {
  const std::optional<fs::path> images = split.images ? split.images : find_paired_images(*split.annotations, root);
  if (!images) throw BadKey("images", "the images of ", *split.annotations, " are not found; name their folder");
  return pair_files({*split.annotations, *images, split.list}, *split.format, split.unlabelled);
}

YoloClasses yolo_classes_for(const BoxSource& source, YoloClasses configured, const fs::path& annotations,
                             const fs::path& root) {
  if (!source.class_names.empty()) return {source.class_names, "class_names", configured.has_keypoints};
  if (!configured.names.empty()) return configured;
  YoloClasses found = find_yolo_classes(annotations, root);
  found.has_keypoints = found.has_keypoints || configured.has_keypoints;
  return found;
}

/// A file that is named for a split, as LVIS's are, may take its images from anywhere.
void refuse_joined_splits(const StatedAnnotations& stated, const fs::path& file, const fs::path& folder,
                          const fs::path& root) {
  if (role_of(file.lexically_relative(root)) != SplitRole::none) return;
  const std::vector<std::string> splits = split_folders_of(files_in(stated.images, &StatedImage::file), folder);
  if (splits.size() < 2) return;
  throw BadKey("list", "missing; ", file, " has the images of several splits (", join(splits, ", "),
               "), so name a text file with those to take, one on each line");
}

BoxAnnotations read_from_coco(const BoxSource& source, const fs::path& file) {
  StatedAnnotations stated = read_coco(file, source.class_names);
  const fs::path folder = source.images ? *source.images : find_coco_images(stated.images, file, root_of(source));
  if (source.list) {
    for (StatedImage& image : stated.images) image.file = replace_all(image.file, "\\", "/");
    keep_listed(stated.images, &StatedImage::file, &StatedImage::annotation_file, folder, *source.list);
  }
  locate_coco_images(stated.images, folder);
  if (!source.list && !source.may_join_splits) refuse_joined_splits(stated, file, folder, root_of(source));
  return fit_to_images(std::move(stated), file, source.drawn_on);
}

/// What the keys name, or else each entry of the training split.
std::vector<BoxSource> parts_in_config(const YoloConfig& config, const BoxSource& source) {
  BoxSource part = source;
  part.format = BoxFormat::yolo;
  if (source.images || source.list || source.annotations) return {part};
  std::vector<BoxSource> parts;
  for (const std::string& entry : config.entries(SplitRole::training)) {
    const std::optional<fs::path> found = config.locate(entry);
    if (!found) {
      throw Error(ExitCode::bad_data, config.file(), ": train names ", entry, ", which is not in ", config.root(),
                  "; correct its `train` or its `path`");
    }
    parts.push_back(part);
    (is_existing_folder(*found) ? parts.back().images : parts.back().list) = found;
  }
  if (parts.empty()) throw BadKey("path", config.file(), " has no key `train`; name a YOLO data.yaml, or a folder");
  return parts;
}

BoxAnnotations read_from_config(const BoxSource& source) {
  const YoloConfig config(source.path);
  std::vector<StatedImage> images;
  fs::path annotations;
  for (const BoxSource& part : parts_in_config(config, source)) {
    const BoxSource split = chosen_split(part, config.root());
    annotations = *split.annotations;
    std::ranges::move(paired_images_of(split, config.root()), std::back_inserter(images));
  }
  const YoloClasses classes = yolo_classes_for(source, config.classes(), annotations, config.root());
  return fit_to_images(read_yolo(std::move(images), classes), annotations, source.drawn_on);
}

void require_format(const BoxSource& source, BoxFormat format, const fs::path& file) {
  if (source.format.value_or(format) == format) return;
  throw BadKey("format", file, " is a file of ", format_name(format), ", not of ", format_name(*source.format),
               "; leave out the format, or name a folder");
}

BoxAnnotations read_checked_source(const BoxSource& source) {
  const bool is_folder = is_existing_folder(source.path);
  if (!is_folder && is_yolo_config_name(source.path)) {
    require_format(source, BoxFormat::yolo, source.path);
    return read_from_config(source);
  }
  if (const fs::path file = source.annotations.value_or(source.path); !is_existing_folder(file)) {
    if (!has_ending(file, ".json") && source.format != BoxFormat::coco) {
      throw BadKey(source.annotations ? "annotations" : "path", file,
                   " is no COCO JSON file; for Pascal VOC or YOLO, name the folder that has a file for each image");
    }
    require_format(source, BoxFormat::coco, file);
    return read_from_coco(source, file);
  }
  const fs::path root = root_of(source);
  const BoxSource split = chosen_split(source, root);
  if (!split.annotations) return read_from_config(split);
  if (split.format == BoxFormat::coco) return read_from_coco(split, *split.annotations);
  std::vector<StatedImage> images = paired_images_of(split, root);
  if (split.format == BoxFormat::voc) {
    return fit_to_images(read_voc(std::move(images), source.class_names), *split.annotations, source.drawn_on);
  }
  const std::vector<fs::path> configs = find_yolo_configs(root);
  const bool has_keypoints = configs.size() == 1 && YoloConfig(configs[0]).classes().has_keypoints;
  const YoloClasses classes = yolo_classes_for(source, {.has_keypoints = has_keypoints}, *split.annotations, root);
  return fit_to_images(read_yolo(std::move(images), classes), *split.annotations, source.drawn_on);
}

}  // namespace

BoxAnnotations read_box_annotations(const BoxSource& source) {
  BoxAnnotations annotations = read_checked_source(checked_source(source));
  if (source.path.is_relative()) {
    const fs::path here = fs::current_path();
    for (AnnotatedImage& image : annotations.images) image.file = fs::path(image.file).lexically_relative(here);
  }
  return annotations;
}

}  // namespace trainctl
