#include "data/dense/mask_classes.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"

namespace trainctl {

namespace {

constexpr std::size_t most_mask_classes = 1000;

/// For each value that occurs, whether it fills an area somewhere.
using FoundValues = std::map<std::uint32_t, bool>;

/// Indices are classes only if each has one colour in all files.
std::optional<std::vector<std::uint32_t>> shared_palette(const std::vector<MaskSummary>& masks) {
  std::vector<std::uint32_t> palette;
  std::map<std::uint32_t, std::uint32_t> used;
  for (const MaskSummary& mask : masks) {
    const StoredMask& file = mask.distinct;
    if (file.encoding != MaskEncoding::palette) return std::nullopt;
    if (file.palette.size() > palette.size()) palette = file.palette;
    for (const std::uint32_t index : file.values) {
      if (used.try_emplace(index, colour_in(file, index)).first->second != colour_in(file, index)) return std::nullopt;
    }
  }
  palette.resize(std::max<std::size_t>(palette.size(), used.rbegin()->first + 1));
  for (const auto& [index, colour] : used) palette[index] = colour;
  return palette;
}

/// The simplest encoding that holds the values of all files.
MaskValues shared_encoding(const std::vector<MaskSummary>& masks) {
  if (const auto palette = shared_palette(masks)) return {.encoding = MaskEncoding::palette, .palette = *palette};
  bool has_colours = false;
  bool has_numbers = false;
  std::set<int> depths;
  for (const MaskSummary& mask : masks) {
    const StoredMask& file = mask.distinct;
    depths.insert(file.encoding == MaskEncoding::grey ? file.bit_depth : 8);
    for (const std::uint32_t value : file.values) {
      has_colours = has_colours || !is_grey_colour(colour_in(file, value));
      has_numbers = has_numbers || (file.encoding == MaskEncoding::grey && level_in(file, value) % 255 != 0);
    }
  }
  if (has_colours && has_numbers) {
    throw BadKey("masks", "some hold grey levels and others colours, which cannot be matched; save them all alike");
  }
  if (has_colours) return {.encoding = MaskEncoding::colour};
  return {.bit_depth = depths.size() == 1 ? *depths.begin() : std::max(*depths.rbegin(), 8)};
}

std::set<std::uint32_t> values_of(const MaskSummary& mask, const MaskValues& values) {
  std::set<std::uint32_t> own;
  for (const std::uint32_t value : mask.distinct.values) own.insert(values.converted(value, mask.distinct).value());
  return own;
}

FoundValues found_in(const std::vector<MaskSummary>& masks, const MaskValues& values) {
  FoundValues found;
  for (const MaskSummary& mask : masks) {
    for (std::size_t i = 0; i < mask.pixels.size(); ++i) {
      bool& has_area = found[values.converted(mask.distinct.values[i], mask.distinct).value()];
      has_area = has_area || mask.has_area[i];
    }
  }
  return found;
}

std::string found_text(const FoundValues& found, MaskEncoding encoding) {
  std::vector<std::string> texts;
  for (const auto& [value, has_area] : found) texts.push_back(mask_value_text(value, encoding));
  return few_of(texts, 8);
}

std::vector<std::uint32_t> written_values(const char* key, const std::vector<std::string>& texts,
                                          MaskEncoding encoding) {
  std::vector<std::uint32_t> values(texts.size());
  try {
    std::ranges::transform(texts, values.begin(),
                           [&](const std::string& text) { return read_mask_value(text, encoding); });
  } catch (const BadValue& error) {
    throw BadKey(key, error.what());
  }
  return values;
}

/// Beside class numbers, 255 is the usual mark of unlabelled pixels. Beside 0 alone, or beside 128, it is a class.
bool marks_unlabelled(const FoundValues& found, const std::vector<MaskSummary>& masks, const MaskValues& values) {
  if (values.encoding == MaskEncoding::colour || !found.contains(255) || found.rbegin()->first > 255) return false;
  const bool has_numbers =
      values.encoding == MaskEncoding::palette
          ? found.size() > 2
          : std::ranges::any_of(found, [&](const auto& one) { return found.contains(one.first + 1); });
  const auto has_both = [&](const MaskSummary& mask) {
    const std::set<std::uint32_t> own = values_of(mask, values);
    return own.contains(1) && own.contains(255);
  };
  if (has_numbers && found.size() == 3 && found.contains(1) && std::ranges::none_of(masks, has_both)) {
    throw BadKey("ignore",
                 "missing; some masks have 1 and others 255, so write 255 if that is unlabelled, or set threshold: 0 "
                 "if both are the foreground");
  }
  return has_numbers;
}

/// Where each object has a number of its own, each mask counts from 0 to its number of objects.
bool number_objects(const std::vector<MaskSummary>& masks, const MaskValues& values) {
  std::set<std::size_t> counts;
  for (const MaskSummary& mask : masks) {
    std::set<std::uint32_t> own = values_of(mask, values);
    for (const std::uint32_t value : values.ignored) own.erase(value);
    own.erase(0);
    if (own.empty()) continue;
    if (*own.rbegin() != own.size()) return false;
    counts.insert(own.size());
  }
  return counts.size() >= 4;
}

void require_plain_classes(const FoundValues& found, const std::vector<MaskSummary>& masks, const MaskValues& values) {
  const std::string listed = found_text(found, values.encoding);
  if (found.size() < 2) {
    throw BadKey("masks", "they have ", found.empty() ? "only ignored pixels" : "only the value " + listed,
                 ", so there is nothing to tell apart; check the files");
  }
  const auto thin = std::ranges::find(found, false, &FoundValues::value_type::second);
  if (found.size() > most_mask_classes || (found.size() > 2 && thin != found.end())) {
    throw BadKey(
        "classes", "missing; the masks have ", counted(std::ssize(found), "value"), " (", listed, ")",
        thin != found.end() ? cat(", and ", mask_value_text(thin->first, values.encoding), " fills no area") : "",
        ", as if their edges were blurred by JPEG or by resizing. For one foreground set threshold, such as 127. "
        "Otherwise save the masks without blurring, or if all are classes, list them here");
  }
  if (number_objects(masks, values)) {
    throw BadKey("classes", "missing; each mask counts from 1 to its number of regions (", listed,
                 "), as if every object had its own value. For one foreground set threshold: 0, or if they are "
                 "classes, list them here");
  }
}

/// Names in a list go with the values that occur or, if there are more names than those, with 0, 1, 2 and so on.
void take_listed_classes(MaskClasses& classes, const Node& names, const FoundValues& found) {
  classes.names = Codec<std::vector<std::string>>::read(names);
  MaskValues& values = classes.values;
  if (classes.names.size() == found.size()) {
    for (const auto& [value, has_area] : found) values.of_class.push_back({value});
    return;
  }
  if (values.encoding == MaskEncoding::colour || (!found.empty() && found.rbegin()->first >= classes.names.size())) {
    throw BadKey("classes", "has ", counted(std::ssize(classes.names), "name"), ", but the masks have the values ",
                 found_text(found, values.encoding), "; give each name its value, like {background: 0, cell: 255}");
  }
  for (std::uint32_t label = 0; label < classes.names.size(); ++label) values.of_class.push_back({label});
}

void take_mapped_classes(MaskClasses& classes, const Node& mapping) {
  MaskValues& values = classes.values;
  std::set<std::uint32_t> taken(values.ignored.begin(), values.ignored.end());
  for (const Node& entry : mapping.children) {
    classes.names.push_back(entry.key);
    values.of_class.push_back(written_values("classes", Codec<std::vector<std::string>>::read(entry), values.encoding));
    for (const std::uint32_t value : values.of_class.back()) {
      if (taken.insert(value).second) continue;
      throw BadKey("classes", mask_value_text(value, values.encoding),
                   " has two meanings; give it to one class, or to `ignore`");
    }
  }
}

MaskClasses thresholded_classes(const std::vector<MaskSummary>& masks, const MaskKeys& keys) {
  MaskClasses classes{.values = {.of_class = {{0}, {255}}, .threshold = keys.threshold},
                      .names = {"background", "foreground"}};
  if (!keys.classes.is_none()) classes.names = Codec<std::vector<std::string>>::read(keys.classes);
  classes.values.ignored =
      written_values("ignore", keys.ignore.value_or(std::vector<std::string>()), MaskEncoding::grey);
  const FoundValues found = found_in(masks, classes.values);
  if (found.rbegin()->first <= keys.threshold || found.begin()->first > keys.threshold) {
    throw BadKey("threshold", "leaves one class empty, as the masks have ", found_text(found, MaskEncoding::grey),
                 "; change it");
  }
  return classes;
}

/// A class that occurs in no mask may have a value that the files' depth or palette lacks.
void make_room_for_values(MaskValues& values, const FoundValues& found) {
  for (const std::vector<std::uint32_t>& own : values.of_class) {
    if (found.contains(own[0]) || values.encoding == MaskEncoding::colour) continue;
    if (values.encoding == MaskEncoding::grey) {
      values.bit_depth = std::max(values.bit_depth, own[0] > 255 ? 16 : 8);
    } else if (own[0] > 255) {
      throw BadKey("classes", own[0], " is no index of a palette; write one from 0 to 255");
    } else {
      values.palette.resize(std::max<std::size_t>(values.palette.size(), own[0] + 1));
    }
  }
}

}  // namespace

WrittenClasses Codec<WrittenClasses>::read(const Node& node) {
  if (node.is_none()) return {};
  const bool is_listed = node.is(Node::Kind::list);
  std::set<std::string> names;
  for (const Node& entry : node.children) {
    names.insert(is_listed ? Codec<std::string>::read(entry) : entry.key);
    if (!is_listed && (entry.is_none() || Codec<std::vector<std::string>>::read(entry).empty())) {
      throw BadValue(entry.key, " has no value; write a number, or a colour in quotes like \"#ff8000\"");
    }
  }
  if (names.size() < std::max<std::size_t>(node.children.size(), 2) || names.size() > most_mask_classes) {
    throw BadValue(
        "needs from 2 to 1,000 different classes; write it like [background, cell] or {background: 0, cell: 255}");
  }
  return {node};
}

MaskClasses fit_mask_classes(const std::vector<MaskSummary>& masks, const MaskKeys& keys) {
  if (keys.threshold) return thresholded_classes(masks, keys);
  MaskClasses classes{.values = shared_encoding(masks)};
  MaskValues& values = classes.values;
  FoundValues found = found_in(masks, values);
  const bool is_mapped = keys.classes.is(Node::Kind::mapping);
  if (keys.ignore) {
    values.ignored = written_values("ignore", *keys.ignore, values.encoding);
  } else if (!is_mapped && marks_unlabelled(found, masks, values)) {
    values.ignored = {255};
  }
  for (const std::uint32_t value : values.ignored) found.erase(value);

  if (is_mapped) {
    take_mapped_classes(classes, keys.classes);
  } else if (!keys.classes.is_none()) {
    take_listed_classes(classes, keys.classes, found);
  } else {
    require_plain_classes(found, masks, values);
    for (const auto& [value, has_area] : found) {
      values.of_class.push_back({value});
      classes.names.push_back(mask_value_text(value, values.encoding));
    }
  }
  make_room_for_values(values, found);
  return classes;
}

bool are_blurred_black_and_white(const std::vector<MaskSummary>& masks) {
  constexpr std::uint32_t margin = 16;
  constexpr std::size_t least_levels = 16;
  std::set<std::uint32_t> levels;
  std::array<double, 3> pixels{};  // Dark, between, and bright.
  bool has_grey_area = false;
  for (const MaskSummary& mask : masks) {
    for (std::size_t i = 0; i < mask.pixels.size(); ++i) {
      const std::uint32_t colour = colour_in(mask.distinct, mask.distinct.values[i]);
      if (!is_grey_colour(colour) || mask.distinct.bit_depth > 8) return false;
      const std::uint32_t level = colour & 0xffU;
      const std::size_t band = (level >= margin ? 1 : 0) + (level > 255 - margin ? 1 : 0);
      levels.insert(level);
      pixels.at(band) += static_cast<double>(mask.pixels[i]);
      has_grey_area = has_grey_area || (band == 1 && mask.has_area[i]);
    }
  }
  const bool is_lossy = std::ranges::any_of(masks, [](const MaskSummary& mask) { return mask.distinct.is_lossy; });
  // Class numbers beside an ignored 255 are dark and bright too, but have no level just below 255.
  const bool fades_from_white = levels.lower_bound(255 - (4 * margin)) != levels.lower_bound(255);
  return !has_grey_area && fades_from_white && levels.size() >= (is_lossy ? 3 : least_levels) &&
         pixels[1] < std::min(pixels[0], pixels[2]);
}

}  // namespace trainctl
