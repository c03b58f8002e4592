#pragma once

#include "config/node.h"
#include "data/annotations/folder_names.h"
#include "data/annotations/yolo_text.h"

namespace trainctl {

/// Ultralytics' data.yaml, or Darknet's obj.data. Their paths are often those of another machine, so the longest end
/// of a path that exists here is taken.
class YoloConfig {
 public:
  /// Throws an Error about bad data.
  explicit YoloConfig(fs::path file);

  const fs::path& file() const { return file_; }
  /// The folder that holds the images and the labels.
  const fs::path& root() const { return root_; }
  /// A split's folders or lists of images, as written.
  std::vector<std::string> entries(SplitRole role) const;
  std::optional<fs::path> locate(const std::string& entry) const;
  YoloClasses classes() const;

 private:
  fs::path file_;
  fs::path root_;
  Node settings_;
};

bool is_yolo_config_name(const fs::path& file);
/// Whether it has the keys of one. A recipe does not.
bool looks_like_yolo_config(const fs::path& file);
/// Those in the folder itself.
std::vector<fs::path> find_yolo_configs(const fs::path& folder);

/// From the nearest data.yaml, classes.txt or .names file in or above a folder of labels.
YoloClasses find_yolo_classes(const fs::path& annotations, const fs::path& root);

}  // namespace trainctl
