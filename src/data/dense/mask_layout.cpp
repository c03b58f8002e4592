#include "data/dense/mask_layout.h"

#include <map>
#include <set>

#include "base/encoding.h"
#include "base/error.h"
#include "base/log.h"
#include "data/image/folder_names.h"
#include "data/image/image_listing.h"

namespace trainctl {

namespace {

constexpr Words mask_file_words = {"mask", "masks", "seg",        "segmentation", "label",  "labels", "labelids",
                                   "gt",   "anno",  "annotation", "truth",        "manual", "gtfine"};
constexpr Words short_mask_words = {"ann", "anns", "seg", "segs", "manual"};
constexpr Words image_file_words = {"image", "images", "img", "sat", "rgb", "leftimg8bit"};

/// The words and numbers of a name, in lower case. `img7` is two.
std::vector<std::string> name_parts(const std::string& name) {
  const auto is_digit = [](unsigned char character) { return std::isdigit(character) != 0; };
  std::vector<std::string> parts;
  for (const std::string& word :
       split(replace_all(replace_all(replace_all(lower(name), "-", "_"), " ", "_"), ".", "_"), "_")) {
    if (word.empty()) continue;
    const bool is_known = is_among(word, image_file_words);
    const auto letters = static_cast<std::size_t>(std::ranges::find_if(word, is_digit) - word.begin());
    if (!is_known && letters > 0 && letters < word.size()) {
      parts.insert(parts.end(), {word.substr(0, letters), word.substr(letters)});
    } else {
      parts.push_back(word);
    }
  }
  return parts;
}

bool is_named_as_mask(const std::string& file) {
  return std::ranges::any_of(name_parts(fs::path(file).stem()),
                             [](const std::string& part) { return is_among(part, mask_file_words); });
}

/// The path from `folder`, without the ending.
std::string exact_key(const fs::path& file, const fs::path& folder) {
  return file.lexically_relative(folder).replace_extension();
}

/// The same without the words that tell a mask from its image, so that `img_7` and `7_mask` are one.
std::string bare_key(const fs::path& file, const fs::path& folder) {
  std::vector<std::string> parts = name_parts(file.stem());
  std::erase_if(parts, [](const std::string& part) {
    return is_among(part, mask_file_words) || is_among(part, image_file_words);
  });
  return file.lexically_relative(folder).replace_filename(join(parts, "_"));
}

bool holds_image_files(const fs::path& folder, int depth = 2) {
  return has_own_images(folder) || (depth > 0 && std::ranges::any_of(list_subfolders(folder), [&](const fs::path& one) {
                                      return holds_image_files(one, depth - 1);
                                    }));
}

/// The subfolders of images and of masks, among those that are named with `split` if that is given.
std::optional<MaskSource> folders_in(const fs::path& path, Words split = {}) {
  std::vector<fs::path> folders = list_subfolders(path);
  std::erase_if(folders, [&](const fs::path& one) {
    const bool may_be_one = split.size() > 0 ? is_named_with(one, split)
                                             : is_named_with(one, image_words) || is_named_with(one, mask_words) ||
                                                   is_named_with(one, short_mask_words);
    const bool is_of_a_split =
        is_named_with(one, training_words) || is_named_with(one, validation_words) || is_named_with(one, test_words);
    return !may_be_one || (split.size() == 0 && is_of_a_split) || !holds_image_files(one);
  });
  std::vector<std::string> masks;
  std::erase_if(folders, [&](const fs::path& one) {
    const bool holds_masks = is_named_with(one, mask_words) || is_named_with(one, short_mask_words);
    if (holds_masks) masks.push_back(one.filename());
    return holds_masks;
  });
  std::optional<fs::path> images = find_named(folders, image_words);
  if (!images && split.size() > 0 && folders.size() == 1) images = folders[0];
  if (!images || masks.empty()) return std::nullopt;
  if (masks.size() > 1) {
    throw BadKey("masks", "missing; ", few_of(masks), " in ", path,
                 " could each hold them, so set `path` to that folder and name one");
  }
  fs::path chosen = masks[0];
  if (const auto inner = find_named(list_subfolders(path / chosen), mask_words);
      inner && !has_own_images(path / chosen) && has_own_images(*inner)) {
    chosen /= inner->filename();
  }
  return MaskSource{.path = path, .images = images->filename(), .masks = chosen};
}

/// Whether masks such as `7_mask.png` lie beside their images.
bool has_masks_beside(const fs::path& folder) {
  std::error_code ignored;
  std::set<std::string> images;
  std::vector<std::string> masks;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (!is_image_name(entry.path())) continue;
    if (is_named_as_mask(entry.path())) {
      masks.push_back(bare_key(entry.path(), folder));
    } else {
      images.insert(bare_key(entry.path(), folder));
    }
  }
  return 2 * std::ranges::count_if(masks, [&](const std::string& key) { return images.contains(key); }) >
         std::ssize(masks);
}

std::optional<MaskSource> unsplit_source(const fs::path& path) {
  if (std::optional<MaskSource> source = folders_in(path)) return source;
  return has_masks_beside(path) ? std::optional(MaskSource{.path = path, .images = ".", .masks = "."}) : std::nullopt;
}

/// In `train/images`, `images/train`, `train_images`, or a list of Pascal VOC's.
std::optional<MaskSource> source_of_split(const fs::path& path, Words split) {
  if (std::optional<MaskSource> source = folders_in(path, split)) return source;
  if (const std::optional<fs::path> folder = find_named(list_subfolders(path), split)) {
    if (std::optional<MaskSource> source = unsplit_source(*folder)) return source;
  }
  std::optional<MaskSource> source = folders_in(path);
  if (!source) return std::nullopt;
  for (const std::string_view name : split) {
    source->list = cat("ImageSets/Segmentation/", name, ".txt");
    if (path_exists(path / *source->list)) return source;
  }
  const std::optional<fs::path> images = find_named(list_subfolders(path / source->images.value()), split);
  const std::optional<fs::path> masks = find_named(list_subfolders(path / source->masks.value()), split);
  if (!images || !masks) return std::nullopt;
  return MaskSource{.path = path, .images = images->lexically_relative(path), .masks = masks->lexically_relative(path)};
}

std::pair<fs::path, fs::path> image_and_mask_folders(MaskSource source) {
  if (std::error_code ignored; !fs::is_directory(source.path, ignored)) {
    throw Error(ExitCode::bad_data, source.path,
                ": no such folder; name the one that holds the images' and the masks' folders");
  }
  if (source.masks && !source.images) {
    if (const auto images = find_named(list_subfolders(fs::absolute(source.path)), image_words)) source.images = images;
  }
  if (!source.images || !source.masks) {
    const std::optional<MaskLayout> layout = source.list ? std::nullopt : find_mask_layout(source.path);
    if (layout && layout->evaluation) {
      const MaskSource& training = layout->training;
      throw BadKey(
          "path", source.path, " holds several splits; name one, as `trainctl init` does, such as ",
          training.list
              ? cat("list: ", *training.list)
              : cat("images: ", (training.path / training.images.value()).lexically_relative(source.path),
                    " with masks: ", (training.path / training.masks.value()).lexically_relative(source.path)));
    }
    const std::optional<MaskSource> found = layout ? layout->training : unsplit_source(source.path);
    if (!found) {
      throw BadKey(source.images ? "masks" : "images", "missing; ", source.path,
                   " has no folders that are named like images and masks, so name them in `images` and `masks`");
    }
    if (!source.images) source.images = fs::absolute(found->path / found->images.value());
    if (!source.masks) source.masks = fs::absolute(found->path / found->masks.value());
  }
  const auto located = [&](const fs::path& folder) {
    return (fs::absolute(source.path) / folder / "").lexically_normal();
  };
  return {located(*source.images), located(*source.masks)};
}

using FilesByKey = std::map<std::string, std::vector<std::string>>;

/// `suffix` is taken off each name first.
FilesByKey files_by(decltype(&exact_key) key_of, const std::vector<std::string>& files, const fs::path& folder,
                    const std::string& suffix = "") {
  FilesByKey by_key;
  for (const fs::path file : files) {
    const std::string stem = file.stem();
    by_key[key_of(file.parent_path() / cat(stem.substr(0, stem.size() - suffix.size()), file.extension()), folder)]
        .push_back(file);
  }
  return by_key;
}

void keep_listed(std::vector<MaskPair>& pairs, const fs::path& list, const fs::path& folder) {
  std::map<std::string, std::size_t> positions;
  for (std::size_t position = 0; position < pairs.size(); ++position) {
    positions[exact_key(pairs[position].image, folder)] = position;
  }
  std::set<std::size_t> listed;
  for (const std::string& line : split(replace_all(decode_text(read_file(list), list), "\r", "\n"), "\n")) {
    fs::path name = replace_all(trim(line), "\\", "/");
    if (name.empty()) continue;
    if (is_image_name(name)) name.replace_extension();
    auto found = positions.find(name);
    if (found == positions.end()) found = positions.find(name.filename());
    if (found == positions.end()) {
      throw Error(ExitCode::bad_data, list, ": ", in_quotes(trim(line)), " is no image with a mask in ", folder,
                  "; add the files, or remove the line");
    }
    listed.insert(found->second);
  }
  if (listed.empty()) throw Error(ExitCode::bad_data, list, ": names no image; write one name on each line");
  std::vector<MaskPair> kept;
  kept.reserve(listed.size());
  for (const std::size_t position : listed) kept.push_back(pairs[position]);
  pairs = std::move(kept);
}

}  // namespace

std::vector<MaskPair> pair_masks(const MaskSource& source) {
  const auto [image_folder, mask_folder] = image_and_mask_folders(source);
  std::vector<std::string> images = list_images(image_folder);
  std::vector<std::string> masks = image_folder == mask_folder ? images : list_images(mask_folder);
  if (!source.suffix.empty()) {
    std::erase_if(masks, [&](const fs::path& file) { return !file.stem().native().ends_with(source.suffix); });
    if (masks.empty()) throw BadKey("mask_suffix", "no name in ", mask_folder, " ends so; correct it");
  } else if (image_folder == mask_folder) {
    std::erase_if(masks, std::not_fn(is_named_as_mask));
  }
  const std::set<std::string> all_masks(masks.begin(), masks.end());
  std::erase_if(images, [&](const std::string& file) { return all_masks.contains(file); });
  if (masks.empty()) {
    throw BadKey("masks", "no file in ", mask_folder, " is named like 7_mask.png; name the masks' folder");
  }

  const FilesByKey exactly = files_by(exact_key, images, image_folder);
  const bool have_same_names = std::ranges::any_of(files_by(exact_key, masks, mask_folder, source.suffix),
                                                   [&](const auto& mask) { return exactly.contains(mask.first); });
  const auto key_of = have_same_names ? exact_key : bare_key;
  const FilesByKey images_by_key = files_by(key_of, images, image_folder);
  std::vector<MaskPair> pairs;
  for (const auto& [key, own] : files_by(key_of, masks, mask_folder, source.suffix)) {
    const auto found = images_by_key.find(key);
    if (found == images_by_key.end()) {
      throw Error(ExitCode::bad_data, own[0], ": has no image of its name in ", image_folder,
                  "; check `masks`, name what the masks' names add in mask_suffix, or remove the file");
    }
    if (const std::vector<std::string>& several = own.size() > 1 ? own : found->second; several.size() > 1) {
      throw Error(ExitCode::bad_data, several[0], ": is named like ", several[1],
                  ", so images and masks cannot be matched; keep one mask for each image, under its name");
    }
    pairs.push_back({found->second[0], own[0]});
  }
  std::ranges::sort(pairs, {}, &MaskPair::image);

  if (source.list) {
    keep_listed(pairs, source.path / *source.list, image_folder);
  } else if (pairs.size() < images.size()) {
    log::warning(image_folder, ": ", with_commas(std::ssize(images) - std::ssize(pairs)), " of its ",
                 counted(std::ssize(images), "image"),
                 " have no mask, and are left out; an image of background alone needs a blank mask");
  }
  return pairs;
}

std::optional<MaskLayout> find_mask_layout(const fs::path& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return std::nullopt;
  if (const std::optional<MaskSource> training = source_of_split(path, training_words)) {
    const std::optional<MaskSource> validation = source_of_split(path, validation_words);
    return MaskLayout{*training, validation ? validation : source_of_split(path, test_words)};
  }
  const std::optional<MaskSource> whole = unsplit_source(path);
  return whole ? std::optional(MaskLayout{*whole}) : std::nullopt;
}

}  // namespace trainctl
