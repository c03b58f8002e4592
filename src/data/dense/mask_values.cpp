#include "data/dense/mask_values.h"

#include <algorithm>

#include "base/error.h"
#include "core/batch.h"

namespace trainctl {

namespace {

constexpr std::array<std::string_view, 3> encoding_names = {"grey", "palette", "colour"};

std::string values_text(const std::vector<std::uint32_t>& values, MaskEncoding encoding) {
  std::vector<std::string> texts(values.size());
  std::ranges::transform(values, texts.begin(), [&](std::uint32_t value) { return mask_value_text(value, encoding); });
  return join(texts, ",");
}

std::vector<std::uint32_t> values_in(const std::string& text, MaskEncoding encoding) {
  std::vector<std::uint32_t> values;
  for (const std::string& part : split(text, ",")) {
    if (!part.empty()) values.push_back(read_mask_value(part, encoding));
  }
  return values;
}

std::uint32_t scale_to_8_bits(int bit_depth) {
  return bit_depth < 8 ? 255U / ((1U << static_cast<unsigned>(bit_depth)) - 1) : 1;
}

}  // namespace

std::string mask_value_text(std::uint32_t value, MaskEncoding encoding) {
  return encoding == MaskEncoding::colour ? '#' + hex(value).substr(10) : cat(value);
}

std::uint32_t read_mask_value(const std::string& text, MaskEncoding encoding) {
  const bool is_colour = text.size() == 7 && text[0] == '#';
  const char* end = text.data() + text.size();
  std::uint32_t value = 0;
  const auto [stop, error] = std::from_chars(text.data() + (is_colour ? 1 : 0), end, value, is_colour ? 16 : 10);
  if (stop != end || error != std::errc() || (!is_colour && value > 0xffffU)) {
    throw BadValue(in_quotes(text),
                   " is no value of a mask; write a number from 0 to 65535, or a colour like \"#ff8000\"");
  }
  if (is_colour == (encoding == MaskEncoding::colour)) return value;
  if (!is_colour && value <= 0xffU) return value * 0x010101U;
  if (encoding == MaskEncoding::grey && is_grey_colour(value)) return value & 0xffU;
  throw BadValue(text, " does not suit masks of ",
                 is_colour ? "numbers; write a number" : "colours; write it like \"#ff8000\"");
}

std::uint32_t level_in(const StoredMask& file, std::uint32_t value) { return value * scale_to_8_bits(file.bit_depth); }

std::uint32_t colour_in(const StoredMask& file, std::uint32_t value) {
  if (file.encoding == MaskEncoding::grey) return std::min(level_in(file, value), 0xffU) * 0x010101U;
  if (file.encoding == MaskEncoding::colour) return value;
  return value < file.palette.size() ? file.palette[value] : 0;
}

MaskValues MaskValues::noted_in(const TargetInfo& target) {
  MaskValues values;
  if (!target.notation.contains("values")) {
    values.bit_depth = target.num_classes > 256 ? 16 : 8;
    for (std::uint32_t label = 0; label < target.num_classes; ++label) values.of_class.push_back({label});
    return values;
  }
  const auto* name = std::ranges::find(encoding_names, target.noted("encoding"));
  values.encoding = static_cast<MaskEncoding>(name - encoding_names.begin());
  values.bit_depth = static_cast<int>(target.noted_number("bit_depth").value_or(0));
  values.palette = values_in(target.noted("palette"), MaskEncoding::colour);
  for (const std::string& own : split(target.noted("values"), " ")) {
    values.of_class.push_back(values_in(own, values.encoding));
  }
  values.ignored = values_in(target.noted("ignore"), values.encoding);
  values.threshold = target.noted_number("threshold");
  const bool is_sound = name != encoding_names.end() && std::ssize(values.of_class) == target.num_classes &&
                        std::ranges::none_of(values.of_class, &std::vector<std::uint32_t>::empty) &&
                        is_among(target.noted("bit_depth"), {"1", "2", "4", "8", "16"});
  if (!is_sound) throw Error(ExitCode::bad_data, "the checkpoint's mask values: are damaged; use another checkpoint");
  return values;
}

TargetInfo MaskValues::targets(std::vector<std::string> names, std::int64_t height, std::int64_t width) const {
  TargetInfo target{.kind = TargetKind::masks,
                    .num_classes = std::ssize(of_class),
                    .names = std::move(names),
                    .shape = {height, width},
                    .objective = std::string(segmentation_objective)};
  std::vector<std::string> texts;
  for (const std::vector<std::uint32_t>& own : of_class) {
    if (std::ranges::count(own, 0U) > 0) target.notation["background"] = cat(texts.size());
    texts.push_back(values_text(own, encoding));
  }
  for (std::int64_t label = 0; label < std::ssize(target.names); ++label) {
    if (lower(target.name_of(label)) == "background") target.notation["background"] = cat(label);
  }
  target.notation["values"] = join(texts, " ");
  target.notation["encoding"] = encoding_names.at(static_cast<std::size_t>(encoding));
  target.notation["bit_depth"] = cat(bit_depth);
  target.notation["ignore"] = values_text(ignored, encoding);
  if (!palette.empty()) target.notation["palette"] = values_text(palette, MaskEncoding::colour);
  if (threshold) target.notation["threshold"] = cat(*threshold);
  return target;
}

std::optional<std::uint32_t> MaskValues::converted(std::uint32_t value, const StoredMask& file) const {
  const std::uint32_t colour = colour_in(file, value);
  if (encoding == MaskEncoding::colour) return colour;
  if (file.encoding == MaskEncoding::grey) return encoding == MaskEncoding::grey ? level_in(file, value) : value;
  if (encoding == MaskEncoding::grey) {
    if (threshold) return std::max({colour >> 16U, (colour >> 8U) & 0xffU, colour & 0xffU});
    if (is_grey_colour(colour)) return colour & 0xffU;
  } else {
    const bool has_same_entry =
        file.encoding == MaskEncoding::palette && value < palette.size() && palette[value] == colour;
    if (has_same_entry) return value;
    // A program that saves a file again may put its palette in another order.
    if (const auto entry = std::ranges::find(palette, colour); entry != palette.end()) return entry - palette.begin();
  }
  return file.encoding == MaskEncoding::palette ? std::optional(value) : std::nullopt;
}

std::int16_t MaskValues::class_of(std::uint32_t value, const StoredMask& file) const {
  const std::optional<std::uint32_t> own = converted(value, file);
  if (own && std::ranges::count(ignored, *own) > 0) return ignored_target;
  if (own && threshold) return *own > *threshold ? 1 : 0;
  for (std::size_t label = 0; own && label < of_class.size(); ++label) {
    if (std::ranges::count(of_class[label], *own) > 0) return static_cast<std::int16_t>(label);
  }
  throw BadImage(cat("has the value ", own ? mask_value_text(*own, encoding) : mask_value_text(value, file.encoding),
                     ", which is no class's"));
}

void MaskValues::write_classes(const StoredMask& file, std::int16_t* out) const {
  std::optional<std::uint32_t> last;
  std::int16_t label = 0;
  for (const std::uint32_t value : file.values) {
    if (value != last) label = class_of(value, file);
    last = value;
    *out++ = label;
  }
}

StoredMask MaskValues::mask_of(std::span<const std::int16_t> classes, std::int64_t width) const {
  StoredMask mask{.width = width,
                  .height = std::ssize(classes) / width,
                  .encoding = encoding,
                  .bit_depth = bit_depth,
                  .palette = palette};
  const std::uint32_t scale = encoding == MaskEncoding::grey ? scale_to_8_bits(bit_depth) : 1;
  mask.values.reserve(classes.size());
  for (const std::int16_t label : classes) mask.values.push_back(of_class[static_cast<std::size_t>(label)][0] / scale);
  return mask;
}

}  // namespace trainctl
