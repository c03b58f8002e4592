#include "inference/image_results.h"

#include <map>

#include "base/error.h"
#include "io/images/mask.h"
#include "io/tabular/name_index.h"

namespace trainctl {

namespace {

bool lies_in(const fs::path& path, const fs::path& folder) {
  const fs::path way =
      fs::weakly_canonical(fs::absolute(path)).lexically_relative(fs::weakly_canonical(fs::absolute(folder)));
  return !way.empty() && *way.begin() != "..";
}

fs::path shared_folder(std::span<const std::string> files) {
  fs::path folder = fs::absolute(files.front()).lexically_normal().parent_path();
  for (const std::string& file : files) {
    while (*fs::absolute(file).lexically_normal().lexically_relative(folder).begin() == "..") {
      folder = folder.parent_path();
    }
  }
  return folder;
}

/// A mask in colours is stored as an overlay is, so overlays carry this PNG chunk: its length, type, text and CRC.
constexpr std::string_view overlay_chunk{"\0\0\0\x0dtEXtTitle\0overlay\xf3\x28\xce\xdc", 25};
/// Of IEND, which follows it.
constexpr std::size_t last_chunk_size = 12;

void mark_as_overlay(std::string& png) { png.insert(png.size() - last_chunk_size, overlay_chunk); }

/// Returns whether it had the mark.
bool remove_overlay_mark(std::string& bytes) {
  if (bytes.size() < overlay_chunk.size() + last_chunk_size) return false;
  const std::size_t start = bytes.size() - last_chunk_size - overlay_chunk.size();
  if (bytes.compare(start, overlay_chunk.size(), overlay_chunk) != 0) return false;
  bytes.erase(start, overlay_chunk.size());
  return true;
}

void require_replaceable(const fs::path& place, bool is_for_overlay) {
  if (!path_exists(place)) return;
  std::string bytes = read_file(place);
  const bool is_overlay = remove_overlay_mark(bytes);
  if (!is_own_png(bytes) && !is_own_npy(bytes)) {
    throw Error(ExitCode::bad_recipe, place, ": is there already, and predict did not write it; name another folder");
  }
  if (is_overlay == is_for_overlay) return;
  throw Error(ExitCode::bad_recipe, place, ": is ", is_overlay ? "an overlay" : "a mask",
              " that predict wrote earlier; name another folder for ", is_for_overlay ? "--overlays" : "-o");
}

}  // namespace

ImageResults::ImageResults(const ImagePredictor& predictor, const PredictOptions& options, const fs::path& input,
                           std::span<const std::string> files)
    : predictor_(predictor),
      options_(options),
      root_(fs::is_directory(input) ? fs::absolute(input).lexically_normal() : shared_folder(files)) {
  if (options.with_probabilities) throw BadKey("probabilities", "is not for masks or boxes; remove it");
  if (!predictor.mask_ending().empty() && !options.masks) {
    throw Error(ExitCode::bad_recipe,
                "-o: the model writes a mask for each image; name a folder for them, like -o masks");
  }
  if (options.masks && options.overlays && lies_in(*options.masks, *options.overlays) &&
      lies_in(*options.overlays, *options.masks)) {
    throw BadKey("overlays", "is the masks' folder, and they have the same names; name another");
  }
  for (const std::optional<fs::path>& folder : {options.masks, options.overlays}) {
    if (!folder || !fs::is_directory(input) || !lies_in(*folder, input)) continue;
    throw Error(ExitCode::bad_recipe, *folder, ": lies in ", input,
                ", where results would pass for images; name a folder outside it");
  }
  require_free_places(files);
}

fs::path ImageResults::place_of(const std::string& image, const fs::path& folder, const std::string& ending) const {
  return folder / fs::absolute(image).lexically_normal().lexically_relative(root_).replace_extension(ending);
}

void ImageResults::require_free_places(std::span<const std::string> files) const {
  // One map for both kinds, since one's folder may lie in the other's.
  std::map<fs::path, const std::string*> owners;
  const auto claim = [&](const fs::path& folder, const std::string& ending, bool is_for_overlays) {
    const fs::path canonical = fs::weakly_canonical(fs::absolute(folder));
    for (const std::string& file : files) {
      const fs::path place = place_of(file, folder, ending);
      if (const auto [owner, is_new] = owners.try_emplace(place_of(file, canonical, ending), &file); !is_new) {
        throw Error(ExitCode::bad_data, file, ": its result and that of ", *owner->second, " would both be ", place,
                    "; rename one of them");
      }
      require_replaceable(place, is_for_overlays);
    }
  };
  if (options_.masks) claim(*options_.masks, predictor_.mask_ending(), false);
  if (options_.overlays) claim(*options_.overlays, ".png", true);
}

PredictedColumns ImageResults::write(const Tensors& outputs, const Batch& batch) const {
  ImagePredictor::Result result = predictor_.predict_images(
      outputs, batch, {.draws = options_.overlays.has_value(), .threshold = options_.threshold});
  const auto write_all = [&](const std::vector<std::string>& contents, const fs::path& folder,
                             const std::string& ending) {
    PredictedColumn::Texts places;
    for (const std::string& bytes : contents) {
      const fs::path place = place_of(batch.images[places.size()].file, folder, ending);
      make_folder(place.parent_path());
      write_file(place, bytes);
      places.push_back(place);
    }
    return places;
  };
  for (std::string& picture : result.pictures) mark_as_overlay(picture);
  if (options_.overlays) write_all(result.pictures, *options_.overlays, ".png");
  if (options_.masks) {
    result.columns.insert(result.columns.begin(),
                          {"mask", write_all(result.masks, *options_.masks, predictor_.mask_ending())});
  }
  return result.columns;
}

CocoIds coco_ids_for(const TargetInfo& target, CocoIds of_input) {
  std::vector<std::string> names;
  std::int64_t last = 0;
  for (const auto& [name, id] : of_input.categories) {
    names.push_back(name);
    last = std::max(last, id);
  }
  const NameIndex known(names);
  const std::vector<std::string> trained = split(target.noted("category_ids"), ",");
  const bool has_trained_ids = names.empty() && !trained[0].empty() && trained.size() == target.names.size();
  for (std::size_t label = 0; label < target.names.size(); ++label) {
    if (known.find(target.names[label])) continue;
    of_input.categories.emplace_back(
        target.names[label], has_trained_ids ? Codec<std::int64_t>::read(Node::scalar(trained[label])) : ++last);
  }
  return of_input;
}

}  // namespace trainctl
