#include "data/image/image_listing.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/log.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

constexpr int deepest = 32;  // Ends a circle of links.

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

std::vector<fs::directory_entry> visible_entries(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && name != "__MACOSX" && name != "@eaDir") entries.push_back(entry);
  }
  if (error) {
    throw Error(ExitCode::bad_data, folder, ": cannot list it: ", error.message(), "; name a folder of images");
  }
  std::ranges::sort(entries, {},
                    [](const fs::directory_entry& entry) { return std::string_view(entry.path().native()); });
  return entries;
}

void collect(const fs::path& folder, int depth, std::vector<std::string>& images, std::vector<std::string>& others) {
  if (depth == deepest) throw Error(ExitCode::bad_data, folder, ": lies too deep; remove the link that leads back up");
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    const std::string name = lower(entry.path().filename().native());
    if (is_folder(entry)) {
      collect(entry.path(), depth + 1, images, others);
    } else if (name != "thumbs.db" && name != "desktop.ini") {
      (is_image_name(entry.path()) ? images : others).push_back(entry.path());
    }
  }
}

void report(const std::vector<std::string>& others, std::string_view what) {
  if (!others.empty()) {
    log::info("passing over ", counted(std::ssize(others), "file"), ' ', what, ": ", few_of(others, 2));
  }
}

}  // namespace

bool is_image_name(const fs::path& file) {
  constexpr std::string_view endings =
      " .jpg .jpeg .jpe .jfif .png .webp .bmp .gif .tif .tiff .ppm .pgm .heic .heif .avif .jxl ";
  return endings.find(cat(' ', lower(file.extension().native()), ' ')) != std::string_view::npos;
}

std::vector<std::string> list_images(const fs::path& folder) {
  std::vector<std::string> images;
  std::vector<std::string> others;
  collect(folder, 0, images, others);
  report(others, "not named as images");
  if (images.empty()) {
    throw Error(ExitCode::bad_data, folder, ": holds no images; name a folder of ", image_formats, " files");
  }
  return images;
}

std::vector<ClassFolder> list_class_folders(const fs::path& folder) {
  std::vector<ClassFolder> classes;
  std::vector<std::string> others;
  std::vector<std::string> unclassified;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (!is_folder(entry)) {
      if (is_image_name(entry.path())) unclassified.push_back(entry.path());
      continue;
    }
    ClassFolder one{decode_text(entry.path().filename().native(), entry.path())};
    collect(entry.path(), 0, one.files, others);
    if (one.files.empty()) {
      log::warning(entry.path(), ": holds no images, so it is no class");
    } else {
      classes.push_back(std::move(one));
    }
  }
  if (classes.empty()) {
    throw Error(ExitCode::bad_data, folder,
                ": has no subfolders with images; put each class's images in a folder of its own");
  }
  report(others, "not named as images");
  report(unclassified, "outside the classes' folders");
  return classes;
}

std::vector<fs::path> list_subfolders(const fs::path& folder) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : visible_entries(folder)) {
    if (is_folder(entry)) folders.push_back(entry.path());
  }
  return folders;
}

bool has_own_images(const fs::path& folder) {
  return std::ranges::any_of(visible_entries(folder), [](const auto& entry) { return is_image_name(entry.path()); });
}

}  // namespace trainctl
