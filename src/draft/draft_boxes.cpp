#include "base/log.h"
#include "data/dense/box_folder.h"
#include "data/dense/boxed_images.h"
#include "data/dense/mask_layout.h"
#include "draft/dense_training.h"

namespace trainctl {

namespace {

/// The smallest at which the typical box of every class still has about 20 pixels a side.
std::vector<std::int64_t> size_for_boxes(const BoxAnnotations& read) {
  constexpr double wanted_side = 20;
  constexpr double least_length = 256;
  constexpr double most_length = 640;
  std::vector<std::int64_t> heights;
  std::vector<std::int64_t> widths;
  // In thousandths of the image's longer side.
  std::map<std::int64_t, std::vector<std::int64_t>> sides;
  for (const AnnotatedImage& image : read.images) {
    heights.push_back(image.height);
    widths.push_back(image.width);
    for (const AnnotatedBox& box : image.boxes) {
      sides[box.label].push_back(
          std::llround(1000 * std::sqrt(box.box.area()) / static_cast<double>(std::max(image.height, image.width))));
    }
  }
  double smallest = 1;
  for (const auto& [label, own] : sides) smallest = std::min(smallest, static_cast<double>(median_of(own) + 1) / 1000);
  const std::int64_t height = median_of(heights);
  const std::int64_t width = median_of(widths);
  const auto longer = static_cast<double>(std::max(height, width));
  const double length = std::clamp(wanted_side / smallest, std::min(least_length, longer), most_length);
  return sample_size_for(height, width, length / longer);
}

/// The keys that say what the training data's files mean hold for these too.
std::string box_evaluation_yaml(const BoxFolder& training, const BoxSource& split) {
  const auto name_of = []<class Enum>(const std::optional<Enum>& value) {
    return value ? std::optional<fs::path>(Codec<Enum>::write(*value).text) : std::nullopt;
  };
  std::string yaml = evaluation_yaml(BoxFolder::key, {{"path", split.path},
                                                      {"annotations", split.annotations},
                                                      {"format", name_of(split.format)},
                                                      {"images", split.images},
                                                      {"list", split.list},
                                                      {"drawn_on", name_of(training.drawn_on)},
                                                      {"unlabelled", name_of(training.unlabelled)}});
  if (training.class_names.empty()) return yaml;
  std::vector<std::string> names(training.class_names.size());
  std::ranges::transform(training.class_names, names.begin(), in_quotes);
  return cat(yaml, "    class_names: [", join(names, ", "), "]\n");
}

bool has_masks_too(const fs::path& path) {
  try {
    return find_mask_layout(path).has_value();
  } catch (const BadKey&) {
    return true;  // Several folders could hold them.
  } catch (const Error&) {
    return false;  // A folder that cannot be listed need not be one of the boxes'.
  }
}

}  // namespace

Draft draft_for_boxes(BoxFolder& folder) {
  Draft draft;
  const fs::path written = folder.path;
  const bool is_told = folder.images || folder.annotations || folder.list || folder.format;
  if (const std::optional<BoxLayout> layout = is_told ? std::nullopt : find_box_layout(folder.path)) {
    folder.path = layout->training.path;
    folder.annotations = layout->training.annotations;
    folder.images = layout->training.images;
    folder.list = layout->training.list;
    folder.format = layout->training.format;
    if (const std::optional<BoxSource>& other = layout->validation ? layout->validation : layout->test) {
      draft.val_data = box_evaluation_yaml(folder, *other);
    }
  }
  BoxAnnotations read = read_box_annotations(folder.source(drafting()));
  draft.target = box_targets(read, nullptr);
  draft.samples = std::ssize(read.images);
  if (!folder.image_size) folder.image_size = size_for_boxes(read);
  draft.about = cat("Finds boxes of ", quoted_classes(draft.target), " in ", counted(draft.samples, "image"));
  if (has_masks_too(written)) {
    constexpr std::string_view advice = "masks too; to train on those, give init objective=segmentation";
    log::info(written, ": has ", advice);
    draft.about += cat(".\n# The data has ", advice);
  }
  if (!read.has_named_classes) draft.data = "    # class_names: [cat, dog]  # For the numbers 0, 1 and so on.\n";
  draft_dense_training(draft, folder,
                       {.model = "fpn_detector", .flops_a_pixel = 2.5e5, .wanted_steps = 1000, .metric = "mAP"});
  return draft;
}

}  // namespace trainctl
