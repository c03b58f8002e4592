#include "data/annotations/coco_images.h"

#include <algorithm>
#include <set>

#include "data/annotations/folder_names.h"

namespace trainctl {

namespace {

/// The longest end of `name` that is a file in `folder`.
std::optional<fs::path> locate_named_image(const std::string& name, const fs::path& folder) {
  for (const std::string& tail : path_tails(name)) {
    if (is_existing_file(folder / tail)) return folder / tail;
  }
  return std::nullopt;
}

/// How many of a few images, spread evenly, are in the folder.
std::size_t count_images_in(const std::vector<StatedImage>& images, const fs::path& folder) {
  constexpr std::size_t most_tried = 16;
  const std::size_t tried = std::min(images.size(), most_tried);
  std::size_t found = 0;
  for (std::size_t i = 0; i < tried; ++i) {
    if (locate_named_image(images[i * images.size() / tried].file, folder)) ++found;
  }
  return found;
}

/// The folder and those two levels below it, apart from other splits', whose images may have the same names.
void add_image_folders(const fs::path& folder, SplitRole role, int levels, std::set<fs::path>& folders) {
  constexpr std::size_t most_subfolders = 64;
  folders.insert(folder);
  if (levels == 0) return;
  const std::vector<fs::path> below = FolderContents(folder).folders;
  if (below.size() > most_subfolders) return;
  for (const fs::path& next : below) {
    const SplitRole own = role_of(next.filename());
    const bool is_shared = own == SplitRole::training_and_validation;
    if (is_shared || !are_other_splits(role, own)) add_image_folders(next, role, levels - 1, folders);
  }
}

/// Those that hold the most of the images.
std::vector<fs::path> best_image_folders(const std::vector<StatedImage>& images, const fs::path& top, SplitRole role) {
  std::set<fs::path> folders;
  add_image_folders(top, role, 2, folders);
  std::vector<fs::path> best;
  std::size_t most = 1;
  for (const fs::path& folder : folders) {
    const std::size_t count = count_images_in(images, folder);
    if (count > most) best.clear();
    most = std::max(most, count);
    // A folder comes before those in it, and finds the images by more of their names.
    const auto is_above = [&](const fs::path& other) { return lies_within(folder, other); };
    if (count == most && std::ranges::none_of(best, is_above)) best.push_back(folder);
  }
  return best;
}

}  // namespace

fs::path find_coco_images(const std::vector<StatedImage>& images, const fs::path& file, const fs::path& root) {
  const fs::path beside = file.parent_path();
  std::vector<fs::path> tops = {beside};
  if (is_named_for_annotations(beside.filename())) tops.push_back(beside.parent_path());
  tops.push_back(root);
  const SplitRole role = role_of(lies_within(file, root) ? file.lexically_relative(root) : file.filename());
  for (const fs::path& top : tops) {
    const std::vector<fs::path> best = best_image_folders(images, top, role);
    if (best.size() == 1) return best[0];
    if (best.empty()) continue;
    std::vector<fs::path> named = best;
    std::erase_if(named, [&](const fs::path& folder) { return role_of(folder.lexically_relative(top)) != role; });
    if (named.size() != 1) {
      named = best;
      std::erase_if(named, [](const fs::path& folder) { return !is_named_for_images(folder.filename()); });
    }
    if (named.size() == 1) return named[0];
    throw BadKey("images", "the images of ", file, " may be those in ", join(best, " or "), "; name one");
  }
  throw BadKey("images", "no folder near ", file, " holds its images, such as ", in_quotes(images[0].file),
               "; name the folder that does");
}

void locate_coco_images(std::vector<StatedImage>& images, const fs::path& folder) {
  for_each_file(images.size(), [&](std::size_t i) {
    const std::optional<fs::path> found = locate_named_image(images[i].file, folder);
    if (!found) {
      throw Error(ExitCode::bad_data, images[i].annotation_file, ": its image ", in_quotes(images[i].file),
                  " is not in ", folder, "; add the image, remove its entry, or set `images`");
    }
    images[i].file = *found;
  });
}

}  // namespace trainctl
