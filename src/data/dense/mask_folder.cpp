#include "data/dense/mask_folder.h"

#include "base/log.h"
#include "data/annotations/image_index.h"
#include "data/dense/masked_images.h"
#include "data/dense/random_views.h"
#include "data/image/image_files.h"

namespace trainctl {

namespace {

/// The pixels of each class in each mask. Throws for a value that is no class's.
std::vector<std::map<std::int64_t, std::int64_t>> count_pixels(const std::vector<MaskPair>& pairs,
                                                               const std::vector<MaskSummary>& masks,
                                                               const MaskValues& values, bool is_new) {
  std::vector<std::map<std::int64_t, std::int64_t>> counts(masks.size());
  for (std::size_t index = 0; index < masks.size(); ++index) {
    const StoredMask& file = masks[index].distinct;
    const bool has_ones =
        !file.is_lossy && file.bit_depth >= 8 && file.encoding == MaskEncoding::grey && file.values.back() == 1;
    if (has_ones && values.threshold > 1) {
      throw Error(ExitCode::bad_data, pairs[index].mask, ": marks its foreground with 1, which the threshold of ",
                  *values.threshold, " would erase; save it with 255, as the others are");
    }
    try {
      for (std::size_t i = 0; i < file.values.size(); ++i) {
        counts[index][values.class_of(file.values[i], file)] += masks[index].pixels[i];
      }
    } catch (const BadImage& error) {
      throw Error(ExitCode::bad_data, pairs[index].mask, ": ", error.what(),
                  "; correct the mask, or give the value a meaning in this data set's `classes` or `ignore`",
                  is_new ? "" : new_head_advice);
    }
  }
  return counts;
}

/// Splits are stratified by the class that is in the fewest masks.
std::vector<std::int64_t> rarest_in_each(const std::vector<std::map<std::int64_t, std::int64_t>>& counts) {
  std::vector<std::vector<std::int64_t>> classes;
  for (const auto& own : counts) {
    std::vector<std::int64_t>& present = classes.emplace_back();
    for (const auto& [label, pixels] : own) {
      if (label != ignored_target) present.push_back(label);
    }
  }
  return rarest_classes(classes);
}

std::map<std::int64_t, std::int64_t> pixels_of_classes(
    const std::vector<std::map<std::int64_t, std::int64_t>>& counts) {
  std::map<std::int64_t, std::int64_t> pixels;
  for (const auto& own : counts) {
    for (const auto& [label, count] : own) pixels[label] += count;
  }
  return pixels;
}

void refuse_ignored_foreground(const TargetInfo& target, const std::map<std::int64_t, std::int64_t>& pixels) {
  if (pixels.size() != 2 || !pixels.contains(ignored_target)) return;
  throw BadKey("classes", "missing; with ", target.noted("ignore"), " ignored, the masks have only the class ",
               target.name_of(pixels.rbegin()->first),
               ", so give each class its values here, like {background: 0, cell: 255}, and set ignore: []");
}

/// The highest value of several masks is their union only if 0 is the background, and all else is one class.
void refuse_ambiguous_joins(const std::vector<MaskPair>& pairs, const MaskValues& values, const TargetInfo& target) {
  const auto joined = std::ranges::find_if(pairs, [](const MaskPair& pair) { return !pair.further_masks.empty(); });
  if (joined == pairs.end()) return;
  const std::optional<std::int64_t> background = target.noted_number("background");
  const bool has_one_foreground = target.num_classes == 2 && values.ignored.empty() && background &&
                                  values.of_class.at(static_cast<std::size_t>(*background)) == std::vector{0U};
  if (has_one_foreground) return;
  throw Error(ExitCode::bad_data, joined->further_masks[0], ": is a further mask of ", joined->image,
              ", and masks are joined only for one class on a background of 0, with nothing ignored. These have ",
              few_of(target.names), "; set threshold: 0 if all but 0 is one class, or save one mask for each image");
}

void report_mask_classes(const fs::path& root, const TargetInfo& target, std::int64_t images,
                         std::map<std::int64_t, std::int64_t> pixels) {
  double all = 0;
  for (const auto& [label, count] : pixels) all += static_cast<double>(count);
  const auto share_of = [&](std::int64_t label) {
    return cat(" (", significant(100 * static_cast<double>(pixels[label]) / all, 2), "%)");
  };
  std::vector<std::string> classes;
  classes.reserve(target.names.size());
  for (std::int64_t label = 0; label < target.num_classes; ++label) {
    classes.push_back(target.name_of(label) + share_of(label));
  }
  const std::string ignored = target.noted("ignore");
  log::info(root, ": segmentation of ", counted(images, "image"), " into ", few_of(classes, 8),
            ignored.empty() ? "" : cat("; ", ignored, " is ignored", share_of(ignored_target)));
}

/// Evaluation data may ignore further values, but cannot give the model's another meaning.
void take_evaluation_keys(MaskValues& values, const MaskKeys& keys, const std::vector<MaskSummary>& masks,
                          const TargetInfo& trained) {
  if (!keys.classes.is_none() || keys.threshold) {
    MaskKeys with_ignored = keys;
    if (!keys.ignore && !values.ignored.empty()) with_ignored.ignore = split(trained.noted("ignore"), ",");
    const bool may_lack_values = keys.classes.is(Node::Kind::list) && !keys.threshold;
    const MaskClasses own = may_lack_values ? MaskClasses{values, Codec<std::vector<std::string>>::read(keys.classes)}
                                            : fit_mask_classes(masks, with_ignored);
    if (own.names != trained.names) {
      throw BadKey(keys.classes.is_none() ? "threshold" : "classes", "gives the classes ", few_of(own.names),
                   ", but the model has ", few_of(trained.names), "; write those in `classes`", new_head_advice);
    }
    values = own.values;
  }
  try {
    for (const std::string& text : keys.ignore.value_or(std::vector<std::string>())) {
      const std::uint32_t value = read_mask_value(text, values.encoding);
      if (std::ranges::count(values.ignored, value) == 0) values.ignored.push_back(value);
    }
  } catch (const BadValue& error) {
    throw BadKey("ignore", error.what());
  }
}

}  // namespace

void MaskFolder::describe(Fields& f) {
  f.required("path", path, "The folder that holds the images' and the masks' folders.");
  f("masks", masks, "The folder of masks, from `path`. Default: the one that is named so.");
  f("mask_suffix", mask_suffix,
    "What follows the image's name in its mask's, such as _L. Other files there are passed over.");
  f("classes", meaning.classes,
    "Names in the order of the masks' values, or a mapping like {background: 0, cell: [128, 255], road: \"#804080\"}. "
    "Default: each value is a class.");
  f("ignore", meaning.ignore,
    "Values of pixels that count for nothing. Default: 255 beside class numbers such as 0, 1 and 2.");
  f("threshold", meaning.threshold,
    "For one foreground: levels above this are the foreground, and the rest the background.", {.min = 0, .max = 65534});
  DenseData::describe(f);
}

void MaskFolder::resolve(Checker& check) {
  DenseData::resolve(check);
  const Node& classes = meaning.classes;
  if (meaning.threshold && !classes.is_none() && (!classes.is(Node::Kind::list) || classes.children.size() != 2)) {
    check.fail("classes", "threshold makes two classes; write their names like [background, cell]");
  }
}

MaskSurvey MaskFolder::survey(const Opening& opening) const {
  const MaskSource source{
      .path = located(opening), .images = images, .masks = masks, .list = list, .suffix = mask_suffix};
  return survey_masks(pair_masks(source), drawn_on);
}

DatasetPtr MaskFolder::open(const Opening& opening) const { return open_surveyed(survey(opening), opening); }

DatasetPtr MaskFolder::open_surveyed(const MaskSurvey& surveyed, const Opening& opening) const {
  const DataInfo info = preprocessing(opening);
  MaskedFiles files{.pairs = surveyed.pairs};
  const std::vector<MaskSummary>& summaries = surveyed.masks;
  const bool is_new = info.target.kind != TargetKind::masks;
  MaskClasses classes =
      is_new ? fit_mask_classes(summaries, meaning) : MaskClasses{MaskValues::noted_in(info.target), info.target.names};
  if (!is_new) take_evaluation_keys(classes.values, meaning, summaries, info.target);
  files.target = classes.values.targets(classes.names, info.input_shape[1], info.input_shape[2]);
  const auto counts = count_pixels(files.pairs, summaries, classes.values, is_new);
  const auto pixels = pixels_of_classes(counts);
  refuse_ignored_foreground(files.target, pixels);
  refuse_ambiguous_joins(files.pairs, classes.values, files.target);
  report_mask_classes(located(opening), files.target, std::ssize(counts), pixels);
  files.rarest_classes = rarest_in_each(counts);

  for (const MaskSummary& mask : summaries) {
    files.mask_hashes.push_back(mask.hash);
    files.is_blank.push_back(mask.pixels.size() == 1);
  }
  files.images = open_image_files(files_in(files.pairs, &MaskPair::image), info, opening);
  files.augmentation.draw_view = [settings = augmentation](const Tensor& mask, const DataInfo& own, RandomKey random) {
    return augmented_view(mask.size(1), mask.size(0), mask, own, settings, random);
  };
  files.augmentation.draw_jitter = [jitter = augmentation.jitter](RandomKey /*random*/) { return jitter; };
  return masked_images(std::move(files));
}

}  // namespace trainctl
