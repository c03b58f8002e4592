#include "data/dense/mask_layout.h"

#include <map>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "data/annotations/image_index.h"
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
  const auto role_at = [&](const fs::path& folder) {
    return role_of(normal_path(source.path / folder).lexically_relative(normal_path(source.path)));
  };
  if (source.masks && !source.images) {
    std::vector<fs::path> folders = list_subfolders(fs::absolute(source.path));
    const SplitRole role = role_at(*source.masks);
    std::erase_if(folders, [&](const fs::path& one) { return are_other_splits(role_at(one), role); });
    source.images = find_named(folders, image_words);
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
    if (are_other_splits(role_at(*source.images), role_at(*source.masks))) {
      throw BadKey("masks", "by their names, ", *source.masks, " and ", *source.images,
                   " are of different splits; name those of one split in both `images` and `masks`");
    }
  }
  const auto located = [&](const fs::path& folder) {
    return (fs::absolute(source.path) / folder / "").lexically_normal();
  };
  return {located(*source.images), located(*source.masks)};
}

/// A folder's images and masks, before they are matched.
struct MaskListing {
  fs::path image_folder;
  fs::path mask_folder;
  std::vector<std::string> images;
  std::vector<std::string> masks;
  std::vector<std::string> left_over;  ///< Masks with a number after the suffix, or without an image of their name.
};

/// `7_mask` for `7_mask_1.png`, with its folder. Empty for a name that does not end in a number of its own.
std::string without_number(const fs::path& file) {
  const std::string stem = file.stem();
  const std::size_t last = stem.find_last_not_of("0123456789");
  const bool is_numbered = last != std::string::npos && last + 1 < stem.size();
  if (!is_numbered || !is_among(stem.substr(last, 1), {"_", "-", " "})) return "";
  return file.parent_path() / stem.substr(0, last);
}

MaskListing list_images_and_masks(const MaskSource& source) {
  const auto [image_folder, mask_folder] = image_and_mask_folders(source);
  MaskListing listing{image_folder, mask_folder, list_images(image_folder)};
  const bool are_beside = image_folder == mask_folder;
  for (const std::string& file : are_beside ? listing.images : list_images(mask_folder)) {
    if (source.suffix.empty()) {
      if (!are_beside || is_named_as_mask(file)) listing.masks.push_back(file);
    } else if (fs::path(file).stem().native().ends_with(source.suffix)) {
      listing.masks.push_back(file);
    } else if (without_number(file).ends_with(source.suffix)) {
      listing.left_over.push_back(file);
    }
  }
  if (listing.masks.empty()) {
    if (!source.suffix.empty()) throw BadKey("mask_suffix", "no name in ", mask_folder, " ends so; correct it");
    throw BadKey("masks", "no file in ", mask_folder, " is named like 7_mask.png; name the masks' folder");
  }
  std::set<std::string> all_masks(listing.masks.begin(), listing.masks.end());
  all_masks.insert(listing.left_over.begin(), listing.left_over.end());
  std::erase_if(listing.images, [&](const std::string& file) { return all_masks.contains(file); });
  std::ranges::sort(listing.images);
  return listing;
}

fs::path without_suffix(const fs::path& file, const std::string& suffix) {
  const std::string stem = file.stem();
  return file.parent_path() / cat(stem.substr(0, stem.size() - suffix.size()), file.extension());
}

using ImagesByKey = std::map<std::string, std::vector<std::size_t>>;

ImagesByKey images_by(decltype(&exact_key) key_of, const MaskListing& listing) {
  ImagesByKey by_key;
  for (std::size_t index = 0; index < listing.images.size(); ++index) {
    by_key[key_of(listing.images[index], listing.image_folder)].push_back(index);
  }
  return by_key;
}

[[noreturn]] void refuse_same_names(const std::string& one, const std::string& other) {
  throw Error(ExitCode::bad_data, one, ": is named like ", other,
              ", so images and masks cannot be matched; keep one mask for each image, under its name");
}

/// A pair for each image, whose mask may be empty. Masks without an image are added to `listing.left_over`.
std::vector<MaskPair> match_by_name(MaskListing& listing, const std::string& suffix) {
  ImagesByKey images = images_by(exact_key, listing);
  const bool have_same_names = std::ranges::any_of(listing.masks, [&](const std::string& mask) {
    return images.contains(exact_key(without_suffix(mask, suffix), listing.mask_folder));
  });
  if (!have_same_names) images = images_by(bare_key, listing);
  const auto key_of = have_same_names ? exact_key : bare_key;

  std::vector<MaskPair> pairs;
  pairs.reserve(listing.images.size());
  for (const std::string& image : listing.images) pairs.push_back({image});
  for (const std::string& mask : listing.masks) {
    const auto found = images.find(key_of(without_suffix(mask, suffix), listing.mask_folder));
    if (found == images.end()) {
      listing.left_over.push_back(mask);
      continue;
    }
    MaskPair& pair = pairs[found->second[0]];
    if (found->second.size() > 1) refuse_same_names(pair.image, pairs[found->second[1]].image);
    if (!pair.mask.empty()) refuse_same_names(pair.mask, mask);
    pair.mask = mask;
  }
  return pairs;
}

/// `7_mask_1` adds to `7_mask`. Without that one, or as `7_1`, the number may well be a class, so it is refused.
void attach_further_masks(std::vector<MaskPair>& pairs, const MaskListing& listing, const std::string& suffix) {
  if (listing.left_over.empty()) return;
  std::map<std::string, MaskPair*> by_mask;
  for (MaskPair& pair : pairs) {
    if (pair.mask.empty() || (suffix.empty() && !is_named_as_mask(pair.mask))) continue;
    by_mask[fs::path(pair.mask).replace_extension()] = &pair;
  }
  for (const std::string& mask : listing.left_over) {
    const auto first = by_mask.find(without_number(mask));
    if (first == by_mask.end()) {
      throw Error(ExitCode::bad_data, mask, ": has no image of its name in ", listing.image_folder,
                  "; check `masks`, name what the masks' names add in mask_suffix, or remove the file");
    }
    first->second->further_masks.push_back(mask);
  }
}

}  // namespace

std::vector<MaskPair> pair_masks(const MaskSource& source) {
  MaskListing listing = list_images_and_masks(source);
  if (!source.list) refuse_several_splits(listing.images, listing.image_folder);
  std::vector<MaskPair> pairs = match_by_name(listing, source.suffix);
  attach_further_masks(pairs, listing, source.suffix);

  const auto has_no_mask = [](const MaskPair& pair) { return pair.mask.empty(); };
  if (source.list) {
    const fs::path list = source.path / *source.list;
    keep_listed(pairs, &MaskPair::image, &MaskPair::mask, listing.image_folder, list);
    if (const auto bare = std::ranges::find_if(pairs, has_no_mask); bare != pairs.end()) {
      throw Error(ExitCode::bad_data, list, ": names ", bare->image, ", which has no mask in ", listing.mask_folder,
                  "; add the mask, or remove the line");
    }
  } else if (const std::size_t left_out = std::erase_if(pairs, has_no_mask); left_out > 0) {
    log::warning(listing.image_folder, ": ", with_commas(static_cast<std::int64_t>(left_out)), " of its ",
                 counted(std::ssize(listing.images), "image"),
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
