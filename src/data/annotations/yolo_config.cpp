#include "data/annotations/yolo_config.h"

#include <algorithm>
#include <set>

#include "config/yaml_reader.h"

namespace trainctl {

namespace {

Node read_ultralytics_settings(const fs::path& file) {
  try {
    Problems problems;
    Node settings = read_yaml_file(file, problems);
    problems.throw_if_any();
    return settings;
  } catch (const Error& error) {
    throw Error(ExitCode::bad_data, error.what());
  }
}

/// Lines of `key = value`.
Node read_darknet_settings(const fs::path& file) {
  Node settings = Node::of(Node::Kind::mapping);
  for (const std::string_view line : read_trimmed_lines(file)) {
    const std::size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string_view::npos) continue;
    const std::string_view value = line.substr(equals + 1, line.find(" #") - equals - 1);
    settings.set(std::string(trim(line.substr(0, equals))), Node::string(std::string(trim(value))));
  }
  return settings;
}

void require_distinct_names(const YoloClasses& classes) {
  std::set<std::string_view> seen;
  for (const std::string& name : classes.names) {
    if (name.empty()) {
      throw Error(ExitCode::bad_data, classes.source, ": class ", seen.size(), " has no name; give it one");
    }
    if (seen.insert(name).second) continue;
    throw Error(ExitCode::bad_data, classes.source, ": two classes are named ", in_quotes(name), "; rename one");
  }
}

YoloClasses read_names_file(const fs::path& file) {
  YoloClasses classes{read_trimmed_lines(file), file};
  while (!classes.names.empty() && classes.names.back().empty()) classes.names.pop_back();
  require_distinct_names(classes);
  return classes;
}

/// A list of names, or a mapping from each class's number.
std::vector<std::string> names_in_settings(const Node& names, const fs::path& file) {
  std::vector<std::string> ordered;
  for (std::size_t number = 0; number < names.children.size(); ++number) {
    const Node* name = names.is(Node::Kind::list) ? &names.children[number] : names.find(cat(number));
    if (name == nullptr) {
      throw Error(ExitCode::bad_data, file, ": names has no class ", number,
                  "; number the classes from 0, without gaps");
    }
    ordered.push_back(name->text);
  }
  return ordered;
}

bool is_names_file(const fs::path& file) {
  const std::string name = lower(file.filename().native());
  return has_ending(file, ".names") || is_among(name, {"classes.txt", "_darknet.labels"});
}

/// What the files in one folder say. They must agree.
YoloClasses classes_named_in(const fs::path& folder) {
  std::vector<YoloClasses> found;
  for (const fs::path& file : find_yolo_configs(folder)) found.push_back(YoloConfig(file).classes());
  std::erase_if(found, [](const YoloClasses& classes) { return classes.names.empty(); });
  if (found.empty()) {
    for (const std::string& file : FolderContents(folder).files) {
      if (is_names_file(file)) found.push_back(read_names_file(file));
    }
  }
  for (const YoloClasses& other : found) {
    if (other.names == found[0].names) continue;
    throw BadKey("class_names", found[0].source, " and ", other.source, " name different classes; list the right ones");
  }
  return found.empty() ? YoloClasses() : found[0];
}

}  // namespace

YoloConfig::YoloConfig(fs::path file)
    : file_(std::move(file)),
      root_(file_.parent_path()),
      settings_(has_ending(file_, ".data") ? read_darknet_settings(file_) : read_ultralytics_settings(file_)) {
  const Node* path = settings_.find("path");
  const std::vector<std::string> training = entries(SplitRole::training);
  // A data set that was copied still names its old place, so what lies beside the file comes first.
  if (path == nullptr || path->is_none() || (!training.empty() && path_exists(root_ / training[0]))) return;
  if (const std::optional<fs::path> stated = locate(path->text)) root_ = *stated;
}

std::vector<std::string> YoloConfig::entries(SplitRole role) const {
  std::vector<std::string> written;
  for (const Node& split : settings_.children) {
    if (!is_among(split.key, {"train", "val", "valid", "validation", "test"}) || role_of(split.key) != role) continue;
    if (split.is(Node::Kind::scalar) && !split.is_none()) written.push_back(split.text);
    for (const Node& entry : split.children) written.push_back(entry.text);
  }
  return written;
}

std::optional<fs::path> YoloConfig::locate(const std::string& entry) const {
  fs::path as_written = normal_path(root_ / replace_all(entry, "\\", "/"));
  const std::vector<std::string> tails = path_tails(entry);
  // Roboflow writes `../train/images` for a folder beside the file.
  if (!tails.empty() && path_exists(root_ / tails[0])) return root_ / tails[0];
  if (path_exists(as_written)) return as_written;
  const SplitRole role = tails.empty() ? SplitRole::none : role_of(tails[0]);
  for (const std::string& tail : tails) {
    if (role_of(tail) == role && path_exists(root_ / tail)) return root_ / tail;
  }
  return std::nullopt;
}

YoloClasses YoloConfig::classes() const {
  YoloClasses classes{.source = file_};
  const Node* names = settings_.find("names");
  if (names != nullptr && names->is(Node::Kind::scalar)) {
    if (const std::optional<fs::path> listing = locate(names->text)) classes = read_names_file(*listing);
  } else if (names != nullptr) {
    classes.names = names_in_settings(*names, file_);
    require_distinct_names(classes);
  }
  const Node* count = settings_.find("nc");
  if (count != nullptr && !classes.names.empty() && count->text != cat(classes.names.size())) {
    throw Error(ExitCode::bad_data, file_, ": nc is ", count->text, ", but it has ",
                counted(std::ssize(classes.names), "name"), "; make them agree");
  }
  classes.has_keypoints = settings_.find("kpt_shape") != nullptr;
  return classes;
}

bool is_yolo_config_name(const fs::path& file) {
  return has_ending(file, ".yaml") || has_ending(file, ".yml") || has_ending(file, ".data");
}

bool looks_like_yolo_config(const fs::path& file) {
  if (!is_yolo_config_name(file)) return false;
  std::string text = '\n' + first_text_of(file, 1U << 20U);
  std::erase_if(text, [](char character) { return character == '"' || character == '\''; });
  const auto has = [&](std::string_view key) {
    const auto is_followed_by = [&](std::string_view mark) {
      return text.find(cat('\n', key, mark)) != std::string::npos;
    };
    return is_followed_by(":") || is_followed_by("=") || is_followed_by(" ");
  };
  return has("train") && (has("names") || has("nc"));
}

std::vector<fs::path> find_yolo_configs(const fs::path& folder) {
  std::vector<fs::path> configs;
  for (const std::string& file : FolderContents(folder).files) {
    if (looks_like_yolo_config(file)) configs.emplace_back(file);
  }
  return configs;
}

YoloClasses find_yolo_classes(const fs::path& annotations, const fs::path& root) {
  for (fs::path folder = annotations; folder.has_relative_path(); folder = folder.parent_path()) {
    if (YoloClasses classes = classes_named_in(folder); !classes.names.empty()) return classes;
    // `root` may be a part of the data set, such as `train` or `images/val`.
    const fs::path name = folder.filename();
    const bool is_part = role_of(name) != SplitRole::none || name_without_kind(name).empty();
    if (!is_part && !lies_within(folder.parent_path(), root)) break;
  }
  return lies_within(annotations, root) ? YoloClasses() : classes_named_in(root);
}

}  // namespace trainctl
