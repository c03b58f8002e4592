#pragma once

#include <vector>

#include "base/files.h"

namespace trainctl {

/// Whether the name ends as images' do, in a format that can be read or not.
bool is_image_name(const fs::path& file);

/// The images in a folder and below it, in the order of their paths. Hidden files and folders are passed over.
std::vector<std::string> list_images(const fs::path& folder);

struct ClassFolder {
  std::string name;
  std::vector<std::string> files;
};

/// The subfolders that hold images, in the order of their names. Throws if there is none.
std::vector<ClassFolder> list_class_folders(const fs::path& folder);

/// The folders in a folder, in the order of their names, without the hidden ones.
std::vector<fs::path> list_subfolders(const fs::path& folder);

bool has_own_images(const fs::path& folder);

}  // namespace trainctl
