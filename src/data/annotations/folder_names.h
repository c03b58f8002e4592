#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/files.h"

// What the names of a data set's files and folders say. Paths here are absolute and normal, unless named otherwise.

namespace trainctl {

enum class SplitRole : std::uint8_t { none, training, validation, training_and_validation, test };

/// Of one word in lower case.
SplitRole role_of_word(std::string_view word);
/// By the words of a name, as in `instances_val2017` or `obj_train_data`. Of a relative path, the last name with one.
SplitRole role_of(const fs::path& relative);
/// Whether both have a role, and not the same.
bool are_other_splits(SplitRole a, SplitRole b);

/// A folder for each split that the files below `folder` lie in.
std::vector<std::string> split_folders_of(std::span<const std::string> files, const fs::path& folder);
/// Throws BadKey for `images` if there is more than one.
void refuse_several_splits(std::span<const std::string> images, const fs::path& folder);

bool is_named_for_images(const fs::path& name);
bool is_named_for_annotations(const fs::path& name);

/// `train` for both `train_images` and `train_labels`, and nothing for `labels`. Other names stay as they are.
std::string name_without_kind(const fs::path& name);

/// `labels/train` for `images/train`, or `Annotations` for `JPEGImages`, if it exists.
std::optional<fs::path> annotation_folder_for(const fs::path& images);
std::optional<fs::path> image_folder_for(const fs::path& annotations);

/// Absolute, without `..` and without a slash at the end.
fs::path normal_path(const fs::path& path);
bool lies_within(const fs::path& path, const fs::path& folder);
/// The path from `folder`, for a file within it.
std::string_view below_folder(std::string_view file, const fs::path& folder);
bool is_existing_folder(const fs::path& path);
bool is_existing_file(const fs::path& path);
/// `ending` is in lower case, with its dot.
bool has_ending(const fs::path& file, std::string_view ending);

/// A path from another machine, and what is left of it as its folders are dropped: `a\b.jpg` gives `a/b.jpg`, `b.jpg`.
std::vector<std::string> path_tails(std::string_view written);

/// Sorted, and without what is hidden.
struct FolderContents {
  explicit FolderContents(const fs::path& folder);

  std::vector<std::string> files;
  std::vector<fs::path> folders;
};

/// In a folder and below it, sorted.
std::vector<std::string> files_below(const fs::path& folder);
bool has_images_below(const fs::path& folder);

/// The lines of a user's text file, trimmed. Blank ones are kept, so that the others keep their numbers.
std::vector<std::string> read_trimmed_lines(const fs::path& file);
/// Up to `size` bytes of a file as text, or nothing if it cannot be read.
std::string first_text_of(const fs::path& file, std::size_t size);

}  // namespace trainctl
