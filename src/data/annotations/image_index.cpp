#include "data/annotations/image_index.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "data/image/image_listing.h"

namespace trainctl {

namespace {

std::string last_name_of(const std::string& key) { return key.substr(key.rfind('/') + 1); }

/// By its two nearest folders, as in `train/images` or `images/train`.
SplitRole role_of_file(const fs::path& file) {
  const fs::path folder = file.parent_path();
  return role_of(folder.parent_path().filename() / folder.filename());
}

}  // namespace

std::string pairing_key(fs::path relative) {
  if (has_ending(relative, ".txt") || has_ending(relative, ".xml")) relative.replace_extension();
  if (is_image_name(relative)) relative.replace_extension();
  std::string key;
  for (const fs::path& name : relative.parent_path()) {
    if (const std::string rest = name_without_kind(name); !rest.empty()) key += rest + '/';
  }
  return key + relative.filename().native();
}

ImageIndex::ImageIndex(std::span<const std::string> images, fs::path folder) : folder_(std::move(folder)) {
  for (std::size_t index = 0; index < images.size(); ++index) {
    const std::string key = pairing_key(below_folder(images[index], folder_));
    by_key_[key].push_back(index);
    by_name_[last_name_of(key)].push_back(index);
    roles_.push_back(role_of_file(images[index]));
  }
}

std::vector<std::size_t> ImageIndex::find(std::string_view written) const {
  const std::vector<std::string> tails = path_tails(written);
  if (tails.empty()) return {};
  std::vector<std::size_t> found = by_longest_tail(tails);
  // Splits may use the same names.
  const SplitRole role = role_of_file(tails.front());
  std::erase_if(found, [&](std::size_t index) { return are_other_splits(role, roles_[index]); });
  return found;
}

std::vector<std::size_t> ImageIndex::find_listed(const fs::path& list,
                                                 const std::function<bool(std::size_t)>& is_labelled) const {
  const std::vector<std::string> lines = read_trimmed_lines(list);
  std::set<std::size_t> listed;
  for (std::size_t line = 0; line < lines.size(); ++line) {
    if (lines[line].empty()) continue;
    std::vector<std::size_t> found = find(lines[line]);
    // A mask may have the name of its image.
    if (std::ranges::any_of(found, is_labelled)) std::erase_if(found, std::not_fn(is_labelled));
    if (found.size() != 1) {
      throw Error(ExitCode::bad_data, list, ':', line + 1, ": ", in_quotes(lines[line]), " names ",
                  found.empty() ? "none" : "several", " of the images in ", folder_,
                  "; correct the line, or set `images`");
    }
    listed.insert(found[0]);
  }
  if (listed.empty()) throw Error(ExitCode::bad_data, list, ": names no image; write one on each line");
  return {listed.begin(), listed.end()};
}

std::vector<std::size_t> ImageIndex::by_longest_tail(const std::vector<std::string>& tails) const {
  for (const std::string& tail : tails) {
    if (const auto found = by_key_.find(pairing_key(tail)); found != by_key_.end()) return found->second;
  }
  const auto named = by_name_.find(pairing_key(tails.back()));
  return named == by_name_.end() ? std::vector<std::size_t>() : named->second;
}

}  // namespace trainctl
