#include "data/annotations/box_splits.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/annotations/coco_json.h"
#include "data/annotations/paired_files.h"
#include "data/annotations/voc_xml.h"
#include "data/image/image_listing.h"

namespace trainctl {

namespace {

/// A folder of any other kind of data may be surveyed, so only so much of it is looked at.
constexpr int deepest_survey = 4;
constexpr std::size_t most_surveyed_subfolders = 32;
constexpr std::size_t most_sniffed_files = 24;

struct BoxSurvey {
  std::vector<fs::path> coco_files;
  std::vector<fs::path> voc_folders;
  std::vector<fs::path> yolo_folders;
};

/// The first few with that ending that are not empty.
std::vector<fs::path> some_files_ending(const FolderContents& contents, std::string_view ending) {
  std::vector<fs::path> files;
  for (const std::string& file : contents.files) {
    if (files.size() == most_sniffed_files) break;
    if (std::error_code ignored; has_ending(file, ending) && !fs::is_empty(file, ignored)) files.emplace_back(file);
  }
  return files;
}

/// A table of numbers looks the same, so the folder's name or an image of the file's name must speak for it.
bool has_yolo_files(const FolderContents& contents, const fs::path& folder) {
  std::vector<fs::path> files = some_files_ending(contents, ".txt");
  std::erase_if(files, [](const fs::path& file) { return !looks_like_yolo(file); });
  if (files.empty()) return false;
  const fs::path above = folder.parent_path();
  if (is_named_for_annotations(above.parent_path().filename() / above.filename() / folder.filename())) return true;
  const std::optional<fs::path> images = find_paired_images(folder, above);
  if (!images) return false;
  const auto has_labels = [&](const fs::path& image) {
    return is_image_name(image) && std::ranges::count(files, image.stem(), &fs::path::stem) > 0;
  };
  return std::ranges::any_of(FolderContents(*images).files, has_labels);
}

void survey_boxes(const fs::path& folder, int depth, BoxSurvey& survey) {
  const FolderContents contents(folder);
  for (const fs::path& file : some_files_ending(contents, ".json")) {
    if (looks_like_coco(file)) survey.coco_files.push_back(file);
  }
  if (std::ranges::any_of(some_files_ending(contents, ".xml"), looks_like_voc)) survey.voc_folders.push_back(folder);
  if (has_yolo_files(contents, folder)) survey.yolo_folders.push_back(folder);
  if (depth == deepest_survey) return;
  for (std::size_t i = 0; i < contents.folders.size(); ++i) {
    const fs::path name = contents.folders[i].filename();
    const bool is_telling = role_of(name) != SplitRole::none || is_named_for_annotations(name);
    if (i < most_surveyed_subfolders || is_telling) survey_boxes(contents.folders[i], depth + 1, survey);
  }
}

/// COCO's own folder has keypoints and stuff beside the instances.
void add_coco_splits(std::vector<fs::path> files, const fs::path& root, std::vector<BoxSplit>& splits) {
  const auto is_of_instances = [](const fs::path& file) { return file.stem().native().starts_with("instances"); };
  if (std::ranges::any_of(files, is_of_instances)) {
    std::erase_if(files, [](const fs::path& file) {
      const std::string name = file.stem();
      return name.starts_with("person_keypoints") || name.starts_with("stuff") || name.starts_with("panoptic");
    });
  }
  for (const fs::path& file : files) {
    splits.push_back({role_of(file.lexically_relative(root)), {root, file, {}, {}, BoxFormat::coco}});
  }
}

/// The last folder on the way from `top` to `folder` whose name passes the test, if there is one.
std::optional<fs::path> last_folder_named(fs::path folder, const fs::path& top, const auto& test) {
  for (; folder != top && folder.has_relative_path(); folder = folder.parent_path()) {
    if (test(folder.filename())) return folder;
  }
  return std::nullopt;
}

/// VOC's lists. Those of single classes, such as `cat_train.txt`, are no splits.
std::vector<fs::path> image_sets_beside(const fs::path& annotations) {
  std::vector<fs::path> lists;
  const fs::path sets = annotations.parent_path() / "ImageSets";
  for (const fs::path& folder : {sets / "Main", sets}) {
    for (const fs::path file : FolderContents(folder).files) {
      const std::string name = lower(file.stem().native());
      const bool is_split = role_of_word(name) != SplitRole::none || name == "default";
      if (is_split && has_ending(file, ".txt") && !first_text_of(file, 256).empty()) lists.push_back(file);
    }
    if (!lists.empty()) break;
  }
  return lists;
}

/// Such as Darknet's train.txt.
std::vector<fs::path> loose_lists_for(const fs::path& annotations, const fs::path& root) {
  std::vector<fs::path> lists;
  for (const fs::path& folder : std::set{annotations.parent_path(), root}) {
    if (!lies_within(folder, root)) continue;
    for (const fs::path file : FolderContents(folder).files) {
      if (!has_ending(file, ".txt") || role_of(file.stem()) == SplitRole::none) continue;
      const std::string text = first_text_of(file, 1024);
      const std::string name(trim(text.substr(0, text.find('\n'))));
      const bool is_annotated =
          path_exists(annotations / (name + ".xml")) || path_exists(annotations / (name + ".txt"));
      if (is_image_name(name) || is_annotated) lists.push_back(file);
    }
  }
  return lists;
}

/// A folder of annotations may be split by lists, or by the folders of its images.
void add_splits_of(const fs::path& annotations, BoxFormat format, const fs::path& root, std::vector<BoxSplit>& splits) {
  const SplitRole role = role_of(annotations.lexically_relative(root));
  const bool is_one_split = role != SplitRole::none;
  std::vector<fs::path> lists = image_sets_beside(annotations);
  if (lists.empty() && !is_one_split) lists = loose_lists_for(annotations, root);
  for (const fs::path& list : lists) {
    const SplitRole listed = role_of(list.stem());
    splits.push_back({listed == SplitRole::none ? role : listed, {root, annotations, {}, list, format}});
  }
  if (!lists.empty()) return;
  const std::optional<fs::path> images = find_paired_images(annotations, root);
  std::vector<fs::path> parts = images && !is_one_split ? FolderContents(*images).folders : std::vector<fs::path>();
  std::erase_if(parts, [](const fs::path& part) { return role_of(part.filename()) == SplitRole::none; });
  if (parts.size() < 2) {
    splits.push_back({role, {root, annotations, {}, {}, format}});
    return;
  }
  for (const fs::path& part : parts) {
    splits.push_back({role_of(part.filename()), {root, annotations, part, {}, format}});
  }
}

/// Folders below one split's, and those of no split, go together: they are the batches or videos of one set.
void add_paired_splits(const std::vector<fs::path>& folders, BoxFormat format, const fs::path& top,
                       const fs::path& root, std::vector<BoxSplit>& splits) {
  const auto has_role = [](const fs::path& name) { return role_of(name) != SplitRole::none; };
  const auto is_telling = [&](const fs::path& name) { return has_role(name) || is_named_for_annotations(name); };
  std::map<fs::path, fs::path> groups;
  for (const fs::path& folder : folders) {
    const bool is_nested = folder != top && folder.parent_path() != top;
    const fs::path whole =
        last_folder_named(folder, top, is_telling).value_or(is_nested ? folder.parent_path() : folder);
    const bool has_own_lists = !image_sets_beside(whole).empty();
    const fs::path key = has_own_lists ? whole : last_folder_named(whole, top, has_role).value_or("");
    fs::path& common = groups.emplace(key, whole).first->second;
    common = common_folder(common, whole);
  }
  for (const auto& [key, annotations] : groups) add_splits_of(annotations, format, root, splits);
}

}  // namespace

std::vector<BoxSplit> find_box_splits(const fs::path& folder, const fs::path& root) {
  BoxSurvey survey;
  survey_boxes(folder, 0, survey);
  std::vector<BoxSplit> splits;
  add_coco_splits(survey.coco_files, root, splits);
  add_paired_splits(survey.voc_folders, BoxFormat::voc, folder, root, splits);
  add_paired_splits(survey.yolo_folders, BoxFormat::yolo, folder, root, splits);
  return splits;
}

std::vector<BoxSplit> find_splits_of_images(const fs::path& images, const fs::path& root) {
  const std::optional<fs::path> annotations = annotation_folder_for(images);
  if (!annotations) return {};
  std::vector<BoxSplit> splits = find_box_splits(*annotations, root);
  for (BoxSplit& split : splits) {
    if (split.source.format != BoxFormat::coco && split.source.annotations == annotations && !split.source.images) {
      split.source.images = images;
    }
  }
  return splits;
}

std::vector<BoxSplit> find_config_splits(const YoloConfig& config) {
  const BoxSource training{.path = config.file(), .format = BoxFormat::yolo};
  std::vector<BoxSplit> splits = {{SplitRole::training, training}};
  std::vector<std::string> taken = config.entries(SplitRole::training);
  for (const SplitRole role : {SplitRole::validation, SplitRole::test}) {
    for (const std::string& entry : config.entries(role)) {
      // A split that repeats another holds nothing out.
      if (std::ranges::count(taken, entry) > 0) continue;
      taken.push_back(entry);
      const std::optional<fs::path> found = config.locate(entry);
      if (!found) continue;
      BoxSource source = training;
      (is_existing_folder(*found) ? source.images : source.list) = found;
      if (source.images && !annotation_folder_for(*found) && find_box_splits(*found, *found).empty()) continue;
      splits.push_back({role, source});
    }
  }
  return splits;
}

std::vector<BoxSplit> find_data_set_splits(const fs::path& root) {
  std::vector<BoxSplit> configured;
  for (const fs::path& file : find_yolo_configs(root)) {
    const YoloConfig config(file);
    const std::vector<std::string> entries = config.entries(SplitRole::training);
    if (entries.empty() || !config.locate(entries[0])) continue;
    std::ranges::copy(find_config_splits(config), std::back_inserter(configured));
  }
  std::vector<BoxSplit> splits = find_box_splits(root, root);
  if (splits.empty() && configured.empty()) return find_splits_of_images(root, root);
  const auto is_yolo = [](const BoxSplit& split) { return split.source.format == BoxFormat::yolo; };
  if (configured.empty()) return splits;
  std::erase_if(splits, is_yolo);
  splits.insert(splits.end(), configured.begin(), configured.end());
  return splits;
}

fs::path common_folder(fs::path a, const fs::path& b) {
  while (!lies_within(b, a)) a = a.parent_path();
  return a;
}

}  // namespace trainctl
