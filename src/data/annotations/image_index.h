#pragma once

#include <functional>
#include <unordered_map>

#include "data/annotations/folder_names.h"

// An image and its annotation file have the same key: the path below their folder, without the ending and without
// folders such as `images` and `labels`. Where the folders are nested differently, a name that only one image has will
// do.

namespace trainctl {

std::string pairing_key(fs::path relative);

/// Finds images by a path that was written elsewhere, or by that of their annotation file.
class ImageIndex {
 public:
  ImageIndex(std::span<const std::string> images, fs::path folder);

  std::vector<std::size_t> find(std::string_view written) const;
  /// The images that the lines of a text file name, in ascending order. Of several with one name it takes the one that
  /// is labelled. Throws an Error for a line that does not name exactly one.
  std::vector<std::size_t> find_listed(const fs::path& list, const std::function<bool(std::size_t)>& is_labelled) const;

 private:
  std::vector<std::size_t> by_longest_tail(const std::vector<std::string>& tails) const;

  fs::path folder_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_key_;
  std::unordered_map<std::string, std::vector<std::size_t>> by_name_;
  std::vector<SplitRole> roles_;
};

template <class Entry>
std::vector<std::string> files_in(const std::vector<Entry>& entries, std::string Entry::* file) {
  std::vector<std::string> files;
  files.reserve(entries.size());
  for (const Entry& entry : entries) files.push_back(entry.*file);
  return files;
}

/// Drops the entries whose `image`, which lies below `folder`, is not named in `list`. `labels` may be empty.
template <class Entry>
void keep_listed(std::vector<Entry>& entries, std::string Entry::* image, std::string Entry::* labels,
                 const fs::path& folder, const fs::path& list) {
  const ImageIndex index(files_in(entries, image), folder);
  const auto is_labelled = [&](std::size_t i) { return !(entries[i].*labels).empty(); };
  std::vector<Entry> kept;
  for (const std::size_t i : index.find_listed(list, is_labelled)) kept.push_back(std::move(entries[i]));
  entries = std::move(kept);
}

}  // namespace trainctl
