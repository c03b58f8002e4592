#include "data/image/image_layout.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "data/image/folder_names.h"

namespace trainctl {

namespace {

/// `mask` and `no_mask` are classes, and so are `images_with_mask` and `images_without_mask`.
void refuse_mask_folder(const std::vector<fs::path>& siblings) {
  std::vector<fs::path> others = siblings;
  std::erase_if(others, [](const fs::path& folder) { return is_named_with(folder, mask_words); });
  const std::optional<fs::path> images = find_named(others, image_words);
  const std::optional<fs::path> masks = find_named(siblings, mask_words);
  if (!images || !masks) return;
  throw Error(ExitCode::bad_data, *masks, ": by its name it holds the masks of ", *images,
              ", and image_folder takes a class for each whole image; read them with mask_folder or box_folder, or "
              "rename it if it holds samples");
}

/// Masks beside their images, in folders of their own or as `NAME_mask.png`, would be trained on as samples.
void refuse_masks_in(const ClassFolder& folder) {
  std::set<fs::path> parents;
  std::set<fs::path> stems;
  for (const fs::path file : folder.files) {
    parents.insert(file.parent_path());
    stems.insert(file.parent_path() / file.stem());
  }
  std::map<fs::path, std::vector<fs::path>> siblings;
  for (const fs::path& parent : parents) siblings[parent.parent_path()].push_back(parent);
  for (const auto& [above, folders] : siblings) refuse_mask_folder(folders);
  for (const fs::path& stem : stems) {
    if (!stems.contains(cat(stem, "_mask"))) continue;
    throw Error(ExitCode::bad_data, stem,
                "_mask: by its name it is the mask of the image beside it, and no sample; move the masks away, or for "
                "segmentation give init images=. masks=.");
  }
}

}  // namespace

std::optional<SplitFolders> find_splits(const fs::path& folder) {
  std::vector<fs::path> folders = list_subfolders(folder);
  // A class of vehicles may be named `train` too, but it holds images.
  std::erase_if(folders, [](const fs::path& one) {
    const bool is_split =
        is_named_with(one, training_words) || is_named_with(one, validation_words) || is_named_with(one, test_words);
    return !is_split || has_own_images(one) || list_subfolders(one).empty();
  });
  const std::optional<fs::path> training = find_named(folders, training_words);
  if (!training) return std::nullopt;
  std::erase_if(folders, [](const fs::path& one) { return is_named_with(one, training_words); });
  std::optional<fs::path> evaluation = find_named(folders, validation_words);
  if (!evaluation) evaluation = find_named(folders, test_words);
  const bool is_plainly_named = std::ranges::count(training_words, lower(training->filename().native())) > 0;
  if (!evaluation && !is_plainly_named) return std::nullopt;
  return SplitFolders{*training, evaluation};
}

void refuse_splits(const fs::path& folder) {
  if (const std::optional<SplitFolders> splits = find_splits(folder)) {
    throw Error(ExitCode::bad_data, folder, ": holds splits, not classes; name ", splits->training);
  }
}

void require_classes(const fs::path& folder, const std::vector<ClassFolder>& classes) {
  refuse_splits(folder);
  if (classes.size() == 1) {
    throw Error(ExitCode::bad_data, folder, ": has only the class ", classes[0].name,
                "; name the folder that holds a subfolder for each class");
  }
  std::vector<fs::path> folders(classes.size());
  std::ranges::transform(classes, folders.begin(), [&](const ClassFolder& one) { return folder / one.name; });
  if (!folders.empty() && std::ranges::all_of(folders, [](const fs::path& one) {
        return is_named_with(one, {"fold", "split"}) && !has_own_images(one);
      })) {
    throw Error(ExitCode::bad_data, folder, ": holds folds, not classes; name one of them, such as ", folders[0]);
  }
  // Among many classes, such as `train` and `test tube`, a few names say nothing.
  constexpr std::size_t most_splits = 6;
  if (classes.size() <= most_splits) {
    const std::optional<fs::path> training = find_named(folders, training_words);
    if (training && (find_named(folders, validation_words) || find_named(folders, test_words))) {
      throw Error(ExitCode::bad_data, *training,
                  ": by its name it is a split, but its images have no classes; sort them into a subfolder for each "
                  "class, or rename it if it is one");
    }
    refuse_mask_folder(folders);
  }
  for (const ClassFolder& one : classes) refuse_masks_in(one);
}

}  // namespace trainctl
