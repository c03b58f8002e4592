#include "data/annotations/folder_names.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "base/encoding.h"
#include "data/image/folder_names.h"
#include "data/image/image_listing.h"
#include "io/files/size_limit.h"

namespace trainctl {

namespace {

/// Its runs of letters and of digits, in lower case.
std::vector<std::string> words_of_name(const fs::path& name) {
  std::vector<std::string> words;
  unsigned char before = ' ';
  for (const unsigned char character : lower(name.native())) {
    const bool is_in_word = std::isalnum(character) != 0 || character >= 0x80;
    const bool continues = before != ' ' && (std::isdigit(before) != 0) == (std::isdigit(character) != 0);
    if (is_in_word && !continues) words.emplace_back();
    if (is_in_word) words.back() += static_cast<char>(character);
    before = is_in_word ? character : ' ';
  }
  return words;
}

bool is_word_for_images(const std::string& word) {
  return is_among(word, {"image", "images", "img", "imgs", "jpegimages", "pngimages", "photos", "pictures"});
}

bool is_word_for_annotations(const std::string& word) {
  return is_among(word, {"label", "labels", "annotation", "annotations", "annots", "ann", "anns", "xml", "xmls"});
}

std::vector<std::string> other_words_of(const fs::path& name) {
  std::vector<std::string> words = words_of_name(name);
  std::erase_if(words, is_word_for_images);
  std::erase_if(words, is_word_for_annotations);
  return words;
}

/// The folder whose path differs in one of its last names, which there is of the wanted kind.
std::optional<fs::path> counterpart_of(const fs::path& folder, bool (*is_wanted)(const fs::path&)) {
  constexpr int most_levels = 3;
  fs::path above = folder;
  for (int level = 0; level < most_levels && above.has_relative_path(); ++level, above = above.parent_path()) {
    if (is_wanted(above.filename())) return std::nullopt;
    const std::vector<std::string> words = other_words_of(above.filename());
    const bool names_a_kind = words != words_of_name(above.filename());
    if (!names_a_kind && (level > 0 || role_of(above.filename()) == SplitRole::none)) continue;
    for (const fs::path& sibling : FolderContents(above.parent_path()).folders) {
      if (!is_wanted(sibling.filename()) || other_words_of(sibling.filename()) != words) continue;
      fs::path counterpart = normal_path(sibling / folder.lexically_relative(above));
      if (is_existing_folder(counterpart)) return counterpart;
    }
  }
  return std::nullopt;
}

/// Until `visit` returns true.
bool visit_files_below(const fs::path& folder, int depth, const auto& visit) {
  constexpr int deepest_folder = 32;
  if (depth == deepest_folder) {
    throw Error(ExitCode::bad_data, folder, ": lies too deep; remove the link that leads back up");
  }
  const FolderContents contents(folder);
  if (std::ranges::any_of(contents.files, visit)) return true;
  for (const fs::path& below : contents.folders) {
    if (visit_files_below(below, depth + 1, visit)) return true;
  }
  return false;
}

}  // namespace

SplitRole role_of_word(std::string_view word) {
  if (is_among(word, training_words)) return SplitRole::training;
  if (is_among(word, validation_words)) return SplitRole::validation;
  if (is_among(word, test_words)) return SplitRole::test;
  return word == "trainval" ? SplitRole::training_and_validation : SplitRole::none;
}

SplitRole role_of(const fs::path& relative) {
  SplitRole role = SplitRole::none;
  for (const fs::path& name : relative) {
    SplitRole own = SplitRole::none;
    for (const std::string& word : words_of_name(name)) {
      if (own == SplitRole::test && word == "dev") continue;  // COCO's test-dev is a test set.
      const SplitRole next = role_of_word(word);
      const bool is_both = own == SplitRole::training && next == SplitRole::validation;
      if (next != SplitRole::none) own = is_both ? SplitRole::training_and_validation : next;
    }
    if (own != SplitRole::none) role = own;
  }
  return role;
}

bool are_other_splits(SplitRole a, SplitRole b) { return a != SplitRole::none && b != SplitRole::none && a != b; }

std::vector<std::string> split_folders_of(std::span<const std::string> files, const fs::path& folder) {
  std::map<SplitRole, std::string> splits;
  fs::path last;
  for (const std::string& file : files) {
    const fs::path parent = fs::path(below_folder(file, folder)).parent_path();
    if (std::exchange(last, parent) != parent) splits.emplace(role_of(parent), folder / parent);
  }
  splits.erase(SplitRole::none);
  std::vector<std::string> folders;
  folders.reserve(splits.size());
  for (const auto& [role, own] : splits) folders.push_back(own);
  return folders;
}

void refuse_several_splits(std::span<const std::string> images, const fs::path& folder) {
  const std::vector<std::string> splits = split_folders_of(images, folder);
  if (splits.size() < 2) return;
  throw BadKey("images", folder, " holds several splits; name one of ", join(splits, ", "),
               ", or name the images to take in `list`");
}

bool is_named_for_images(const fs::path& name) {
  return std::ranges::any_of(words_of_name(name), is_word_for_images) && !is_named_for_annotations(name);
}

bool is_named_for_annotations(const fs::path& name) {
  return std::ranges::any_of(words_of_name(name), is_word_for_annotations);
}

std::string name_without_kind(const fs::path& name) {
  const std::vector<std::string> words = other_words_of(name);
  return words == words_of_name(name) ? name.native() : join(words, "_");
}

std::optional<fs::path> annotation_folder_for(const fs::path& images) {
  return counterpart_of(images, is_named_for_annotations);
}

std::optional<fs::path> image_folder_for(const fs::path& annotations) {
  return counterpart_of(annotations, is_named_for_images);
}

fs::path normal_path(const fs::path& path) {
  const fs::path normal = fs::absolute(path.empty() ? "." : path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

std::string_view below_folder(std::string_view file, const fs::path& folder) {
  if (file.starts_with(folder.native())) file.remove_prefix(folder.native().size());
  return file.substr(file.starts_with('/') ? 1 : 0);
}

bool is_existing_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_existing_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool has_ending(const fs::path& file, std::string_view ending) { return lower(file.extension().native()) == ending; }

std::vector<std::string> path_tails(std::string_view written) {
  constexpr std::size_t most_names = 64;
  std::vector<std::string> names = split(replace_all(written, "\\", "/"), "/");
  std::erase_if(names, [](const std::string& name) { return name.empty() || name == "." || name == ".."; });
  std::vector<std::string> tails;
  for (std::size_t count = std::min(names.size(), most_names); count > 0; --count) {
    tails.push_back(join(std::span(names).last(count), "/"));
  }
  return tails;
}

FolderContents::FolderContents(const fs::path& folder) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, fs::directory_options::skip_permission_denied, error)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir") continue;
    if (std::error_code ignored; entry.is_directory(ignored)) {
      folders.push_back(entry.path());
    } else {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  std::ranges::sort(folders);
}

std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> files;
  visit_files_below(folder, 0, [&](const std::string& file) {
    files.push_back(file);
    return false;
  });
  std::ranges::sort(files);
  return files;
}

bool has_images_below(const fs::path& folder) {
  return visit_files_below(folder, 0, [](const std::string& file) { return is_image_name(file); });
}

std::vector<std::string> read_trimmed_lines(const fs::path& file) {
  constexpr SizeLimit text_of_boxes{"a text file of boxes or names", 256};
  std::vector<std::string> lines = split(decode_text(text_of_boxes.read(file), file), "\n");
  for (std::string& line : lines) line = std::string(trim(line));
  return lines;
}

std::string first_text_of(const fs::path& file, std::size_t size) {
  if (!is_existing_file(file)) return "";
  try {
    std::string bytes = File::to_read(file, ExitCode::bad_data).take(size);
    // Only ASCII is looked for, which this leaves of UTF-8, UTF-16 and code pages alike.
    std::erase_if(bytes, [](unsigned char byte) { return byte == 0 || byte >= 0x80; });
    std::ranges::replace(bytes, '\r', '\n');
    return std::string(trim(bytes));
  } catch (const Error&) {
    return "";
  }
}

}  // namespace trainctl
