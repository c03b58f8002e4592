#include "data/image/folder_names.h"

#include <algorithm>

#include "base/text.h"

namespace trainctl {

bool is_named_with(const fs::path& folder, Words words) {
  std::string name = lower(folder.filename().native());
  std::ranges::replace_if(name, [](unsigned char character) { return std::isalpha(character) == 0; }, ' ');
  return std::ranges::any_of(split(name, " "), [&](const std::string& word) { return is_among(word, words); });
}

std::optional<fs::path> find_named(const std::vector<fs::path>& folders, Words words) {
  std::optional<fs::path> found;
  for (const fs::path& folder : folders) {
    if (is_named_with(folder, words) && (!found || folder.native().size() < found->native().size())) found = folder;
  }
  return found;
}

}  // namespace trainctl
