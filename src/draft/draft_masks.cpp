#include <map>

#include "core/dataset.h"
#include "data/dense/mask_folder.h"
#include "draft/dense_training.h"

namespace trainctl {

namespace {

/// Whether the foreground would lose much of its shape if the masks were shrunk by this factor.
bool loses_detail(std::span<const MaskPair> pairs, double scale) {
  constexpr double least_dice = 0.9;
  double kept = 0;
  double all = 0;
  for (const MaskPair& pair : pairs) {
    const StoredMask mask = read_mask(pair);
    const auto kept_for = [&](std::int64_t pixel, std::int64_t length) {
      return std::min(static_cast<std::int64_t>((std::floor(static_cast<double>(pixel) * scale) + 0.5) / scale),
                      length - 1);
    };
    const auto at = [&](std::int64_t row, std::int64_t column) {
      return mask.values.begin()[(row * mask.width) + column];
    };
    for (std::int64_t row = 0; row < mask.height; ++row) {
      for (std::int64_t column = 0; column < mask.width; ++column) {
        if (at(row, column) == 0) continue;
        ++all;
        kept += at(row, column) == at(kept_for(row, mask.height), kept_for(column, mask.width)) ? 1 : 0;
      }
    }
  }
  return kept < least_dice * all;
}

/// Looks at a few masks, spread over the data.
void choose_mask_keys(MaskFolder& folder, const MaskSurvey& survey) {
  constexpr std::size_t looks = 24;
  constexpr double largest_area = 288 * 288;
  constexpr std::int64_t tile_side = 256;
  std::vector<MaskPair> some;
  std::vector<MaskSummary> masks;
  for (std::size_t index = 0; index < survey.pairs.size(); index += (survey.pairs.size() / looks) + 1) {
    some.push_back(survey.pairs[index]);
    masks.push_back(survey.masks[index]);
  }
  MaskKeys& keys = folder.meaning;
  const bool is_blurred =
      !keys.threshold && !keys.classes.is(Node::Kind::mapping) && are_blurred_black_and_white(masks);
  if (is_blurred) keys.threshold = 127;

  std::vector<std::int64_t> heights;
  std::vector<std::int64_t> widths;
  for (const MaskSummary& mask : masks) {
    heights.push_back(mask.distinct.height);
    widths.push_back(mask.distinct.width);
  }
  const std::int64_t height = median_of(heights);
  const std::int64_t width = median_of(widths);
  const double scale = std::min(std::sqrt(largest_area / static_cast<double>(height * width)), 1.0);
  if (!folder.resize && !folder.image_size && !is_blurred && scale < 0.8 && loses_detail(some, scale)) {
    folder.resize = ImageResize::tiles;
  }
  if (folder.image_size) return;
  folder.image_size = folder.resize == ImageResize::tiles
                          ? sample_size_for(std::min(height, tile_side), std::min(width, tile_side), 1)
                          : sample_size_for(height, width, scale);
}

}  // namespace

Draft draft_for_masks(MaskFolder& folder) {
  Draft draft;
  const bool is_told = folder.images || folder.masks || folder.list;
  if (const std::optional<MaskLayout> layout = is_told ? std::nullopt : find_mask_layout(folder.path)) {
    folder.path = layout->training.path;
    folder.images = layout->training.images;
    folder.masks = layout->training.masks;
    folder.list = layout->training.list;
    if (const std::optional<MaskSource>& other = layout->evaluation) {
      draft.val_data = evaluation_yaml(
          MaskFolder::key,
          {{"path", other->path}, {"images", other->images}, {"masks", other->masks}, {"list", other->list}});
      if (!folder.mask_suffix.empty()) draft.val_data += cat("    mask_suffix: ", in_quotes(folder.mask_suffix), '\n');
      if (folder.drawn_on) draft.val_data += cat("    drawn_on: ", Codec<DrawnOn>::write(*folder.drawn_on).text, '\n');
    }
  }
  const Opening opening = drafting();
  const MaskSurvey survey = folder.survey(opening);
  choose_mask_keys(folder, survey);
  const DatasetPtr images = folder.open_surveyed(survey, opening);
  draft.target = images->info().target;
  draft.samples = images->size();
  if (const std::string ignored = draft.target.noted("ignore"); !folder.meaning.ignore && !ignored.empty()) {
    folder.meaning.ignore = split(ignored, ",");
  }
  draft.about = cat("Segments ", counted(draft.samples, "image"), " into ", draft.target.num_classes,
                    " classes: ", quoted_classes(draft.target),
                    folder.resize == ImageResize::tiles ? ". They are taken in tiles, at their own scale" : "");
  if (folder.meaning.classes.is_none()) {
    draft.data = "    # classes: [background, ...]  # Names, in the order of the masks' values.\n";
  }
  draft_dense_training(draft, folder, {.model = "unet", .flops_a_pixel = 5e5, .wanted_steps = 450, .metric = "MIoU"});
  return draft;
}

}  // namespace trainctl
