#include "inference/image_results.h"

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
  if (options.masks) require_free_places(files, *options.masks, predictor.mask_ending());
  if (options.overlays) require_free_places(files, *options.overlays, ".png");
}

fs::path ImageResults::place_of(const std::string& image, const fs::path& folder, const std::string& ending) const {
  return folder / fs::absolute(image).lexically_normal().lexically_relative(root_).replace_extension(ending);
}

void ImageResults::require_free_places(std::span<const std::string> files, const fs::path& folder,
                                       const std::string& ending) const {
  std::map<fs::path, const std::string*> owners;
  for (const std::string& file : files) {
    const fs::path place = place_of(file, folder, ending);
    if (const auto [owner, is_new] = owners.try_emplace(place, &file); !is_new) {
      throw Error(ExitCode::bad_data, file, ": its result and that of ", *owner->second, " would both be ", place,
                  "; rename one of them");
    }
    if (!path_exists(place)) continue;
    if (const std::string bytes = read_file(place); is_own_png(bytes) || is_own_npy(bytes)) continue;
    throw Error(ExitCode::bad_recipe, place, ": is there already, and predict did not write it; name another folder");
  }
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
