#include "io/images/drawing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "io/images/bitmap_font.h"
#include "io/images/image_samples.h"

namespace trainctl {

namespace {

std::array<std::uint8_t, 3> channels_of(std::uint32_t colour) {
  return {static_cast<std::uint8_t>(colour >> 16U), static_cast<std::uint8_t>(colour >> 8U),
          static_cast<std::uint8_t>(colour)};
}

void require_8_bits(const Image& image) {
  if (image.bit_depth != 8) throw std::logic_error("only an image of 8 bits can be drawn on");
}

/// Fills the part of `area` that lies in the image.
void fill_area(Image& image, const Box& area, std::uint32_t colour) {
  const std::array<std::uint8_t, 3> channels = channels_of(colour);
  const std::int64_t right = std::min(area.left + area.width, image.box.width);
  const std::int64_t bottom = std::min(area.top + area.height, image.box.height);
  for (std::int64_t y = std::max<std::int64_t>(area.top, 0); y < bottom; ++y) {
    for (std::int64_t x = std::max<std::int64_t>(area.left, 0); x < right; ++x) {
      std::ranges::copy(channels, image.pixels.get() + (3 * ((y * image.box.width) + x)));
    }
  }
}

/// The side of a dot of the font, and the thickness of outlines: 1 for small images, and 2 from about 600 pixels.
std::int64_t pen_size(const Image& image) {
  return std::max<std::int64_t>((image.box.width + image.box.height + 400) / 800, 1);
}

Box pixels_of(const BoundingBox& box, const Image& image) {
  const auto rounded = [](float edge, std::int64_t side) {
    return std::llround(std::fmin(std::fmax(edge, 0.0F), static_cast<float>(side)));
  };
  Box area{rounded(box.left, image.box.width - 1), rounded(box.top, image.box.height - 1)};
  area.width = std::max<std::int64_t>(rounded(box.right, image.box.width) - area.left, 1);
  area.height = std::max<std::int64_t>(rounded(box.bottom, image.box.height) - area.top, 1);
  return area;
}

void draw_frame(Image& image, const Box& area, std::uint32_t colour) {
  constexpr std::int64_t small_side = 200;
  const bool is_small = std::max(image.box.width, image.box.height) < small_side;
  const std::int64_t pen = std::min({is_small ? 1 : 2 * pen_size(image), area.width, area.height});
  fill_area(image, {area.left, area.top, area.width, pen}, colour);
  fill_area(image, {area.left, area.top + area.height - pen, area.width, pen}, colour);
  fill_area(image, {area.left, area.top, pen, area.height}, colour);
  fill_area(image, {area.left + area.width - pen, area.top, pen, area.height}, colour);
}

/// Above the box, or inside it where there is no room.
void draw_caption(Image& image, const Box& area, std::string_view text, std::uint32_t colour) {
  const std::int64_t pen = pen_size(image);
  Box plate{.width = ((std::ssize(text) * glyph_advance) + 1) * pen, .height = (glyph_height + 2) * pen};
  plate.left = std::max<std::int64_t>(std::min(area.left, image.box.width - plate.width), 0);
  plate.top = area.top >= plate.height ? area.top - plate.height : area.top;
  fill_area(image, plate, colour);
  const auto [red, green, blue] = channels_of(colour);
  const double luma = (0.299 * red) + (0.587 * green) + (0.114 * blue);
  const std::uint32_t ink = luma > 140 ? 0x000000 : 0xffffff;
  std::int64_t left = plate.left + pen;
  for (const char character : text) {
    for (int y = 0; y < glyph_height; ++y) {
      for (int x = 0; x < glyph_width; ++x) {
        if (has_ink(character, x, y)) fill_area(image, {left + (x * pen), plate.top + ((y + 1) * pen), pen, pen}, ink);
      }
    }
    left += glyph_advance * pen;
  }
}

std::string caption_of(const Detection& detection, std::span<const std::string> class_names) {
  const auto label = static_cast<std::size_t>(detection.label);
  const bool has_name = label < class_names.size() && std::ranges::all_of(class_names[label], has_glyph);
  return cat(has_name ? class_names[label] : cat(detection.label), ' ', fixed(detection.score, 2));
}

}  // namespace

/// Hues a golden angle apart never repeat, and each falls in the widest gap that the earlier ones left.
std::uint32_t class_colour(std::int64_t label) {
  constexpr double golden_turn = 0.6180339887498949;
  constexpr std::array saturations = {0.9, 0.6, 1.0};
  constexpr std::array brightnesses = {1.0, 0.7, 0.85};
  const auto index = static_cast<std::uint32_t>(label);
  const double hue = 6 * std::fmod(index * golden_turn, 1.0);
  const double saturation = saturations[index / 5 % saturations.size()];
  const double brightness = brightnesses[index / 8 % brightnesses.size()];
  const auto channel = [&](double offset) {
    const double sector = std::fmod(offset + hue, 6.0);
    const double fading = std::clamp(std::min(sector, 4 - sector), 0.0, 1.0);
    return static_cast<std::uint32_t>(std::lround(255 * brightness * (1 - (saturation * fading))));
  };
  return packed_colour(channel(5), channel(3), channel(1));
}

void draw_mask(Image& image, std::span<const std::int64_t> labels, std::optional<std::int64_t> background) {
  require_8_bits(image);
  const std::int64_t width = image.box.width;
  const std::int64_t height = image.box.height;
  if (std::ssize(labels) != width * height) throw std::logic_error("a mask must have the size of its image");
  const auto label_at = [&](std::int64_t x, std::int64_t y) {
    const std::int64_t row = std::clamp<std::int64_t>(y, 0, height - 1);
    return labels[static_cast<std::size_t>((row * width) + std::clamp<std::int64_t>(x, 0, width - 1))];
  };
  const std::int64_t pen = pen_size(image);
  std::int64_t last_label = -1;
  std::array<std::uint8_t, 3> colour{};
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      const std::int64_t label = label_at(x, y);
      if (label < 0 || label == background) continue;
      if (std::exchange(last_label, label) != label) colour = channels_of(class_colour(label));
      const bool is_outline = label_at(x - pen, y) != label || label_at(x + pen, y) != label ||
                              label_at(x, y - pen) != label || label_at(x, y + pen) != label;
      std::uint8_t* pixel = image.pixels.get() + (3 * ((y * width) + x));
      for (std::size_t i = 0; i < 3; ++i) {
        pixel[i] = is_outline ? colour[i] : static_cast<std::uint8_t>((pixel[i] + colour[i]) / 2);
      }
    }
  }
}

void draw_detections(Image& image, std::span<const Detection> found, std::span<const std::string> class_names) {
  require_8_bits(image);
  std::vector<Detection> worst_first(found.begin(), found.end());
  std::erase_if(worst_first, [](const Detection& detection) { return std::isnan(detection.score); });
  std::ranges::stable_sort(worst_first, {}, &Detection::score);
  for (const Detection& detection : worst_first) {
    draw_frame(image, pixels_of(detection.box, image), class_colour(detection.label));
  }
  for (const Detection& detection : worst_first) {
    const std::string caption = caption_of(detection, class_names);
    draw_caption(image, pixels_of(detection.box, image), caption, class_colour(detection.label));
  }
}

}  // namespace trainctl
