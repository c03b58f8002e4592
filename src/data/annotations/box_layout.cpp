#include <algorithm>

#include "base/log.h"
#include "data/annotations/box_splits.h"
#include "data/annotations/coco_json.h"

namespace trainctl {

namespace {

/// As a recipe would have it: under the path that the user wrote, with the others relative to it.
BoxSource as_recipe_keys(BoxSource source, const fs::path& written) {
  const bool is_file = is_existing_file(source.path);
  const fs::path root = is_file ? source.path.parent_path() : source.path;
  if (source.annotations == root) source.annotations.reset();
  for (std::optional<fs::path>* key : {&source.annotations, &source.images, &source.list}) {
    if (*key) *key = (*key)->lexically_relative(root);
  }
  source.path = is_file && is_existing_folder(written) ? written / source.path.filename() : written;
  return source;
}

std::vector<BoxSplit> splits_at(const fs::path& path) {
  if (is_existing_folder(path)) return find_data_set_splits(path);
  if (looks_like_coco(path)) return {{SplitRole::none, {.path = path, .format = BoxFormat::coco}}};
  return looks_like_yolo_config(path) ? find_config_splits(YoloConfig(path)) : std::vector<BoxSplit>();
}

}  // namespace

std::optional<BoxLayout> find_box_layout(const fs::path& path) {
  std::vector<BoxSplit> splits = splits_at(normal_path(path));
  if (splits.empty()) return std::nullopt;
  // A data set may be there in several formats. COCO's says the most, and YOLO's the least.
  const auto format = splits[0].source.format;
  std::erase_if(splits, [&](const BoxSplit& split) { return split.source.format != format; });
  const auto with_role = [&](SplitRole role) {
    std::vector<BoxSource> sources;
    for (const BoxSplit& split : splits) {
      if (split.role == role) sources.push_back(as_recipe_keys(split.source, path));
    }
    return sources;
  };
  if (splits.size() == 1) return BoxLayout{with_role(splits[0].role)[0]};

  std::vector<BoxSource> training = with_role(SplitRole::training);
  std::vector<BoxSource> validation = with_role(SplitRole::validation);
  const std::vector<BoxSource> test = with_role(SplitRole::test);
  if (const auto both = with_role(SplitRole::training_and_validation); !both.empty()) {
    if (training.empty() || validation.empty()) {
      training = both;
      validation.clear();
    }
  }
  if (training.empty()) training = with_role(SplitRole::none);
  // Reading it then names the choices.
  if (training.size() != 1) return BoxLayout{{.path = path, .format = format}};
  BoxLayout layout{training[0]};
  if (validation.size() == 1) layout.validation = validation[0];
  if (test.size() == 1) layout.test = test[0];
  if (validation.size() > 1) log::warning(path, ": has several sets for validation, so none of them is chosen");
  return layout;
}

}  // namespace trainctl
