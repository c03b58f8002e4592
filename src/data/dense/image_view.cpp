#include "data/dense/image_view.h"

#include <ATen/ops/full.h>

#include "base/error.h"
#include "data/image/image_depth.h"
#include "kernels/cpu/image/resize.h"
#include "kernels/cpu/memory.h"

namespace trainctl {

namespace {

/// The part of a sample's side that a resized image covers.
struct Covered {
  Covered(std::int64_t start, std::int64_t resized, std::int64_t side, bool is_flipped)
      : skipped(std::max<std::int64_t>(-start, 0)),
        count(std::min(start + resized, side) - std::max<std::int64_t>(start, 0)),
        first(is_flipped ? side - std::max<std::int64_t>(start, 0) - count : std::max<std::int64_t>(start, 0)),
        is_reversed(is_flipped) {}

  /// Where the i-th of the covered pixels goes.
  std::int64_t place_of(std::int64_t i) const { return first + (is_reversed ? count - 1 - i : i); }

  std::int64_t skipped;  ///< Pixels of the resized image before the first that is shown.
  std::int64_t count;
  std::int64_t first;
  bool is_reversed;
};

Covered covered_columns(const ImageView& view, const DataInfo& info) {
  return {view.left, view.width, info.input_shape[2], view.is_mirrored};
}

Covered covered_rows(const ImageView& view, const DataInfo& info) {
  return {view.top, view.height, info.input_shape[1], view.is_upside_down};
}

kernels::ResizeAxis axis_over(const Covered& covered, std::int64_t length, std::int64_t resized) {
  const double step = static_cast<double>(length) / static_cast<double>(resized);
  return {.start = static_cast<double>(covered.skipped) * step, .step = step, .high = length, .count = covered.count};
}

[[noreturn]] void refuse_image(const std::string& place, const BadImage& error) {
  throw Error(ExitCode::bad_data, place, ": cannot be decoded: ", error.what(), "; replace or remove it");
}

}  // namespace

ImageView whole_view(std::int64_t width, std::int64_t height, const DataInfo& info) {
  const std::int64_t sample_height = info.input_shape[1];
  const std::int64_t sample_width = info.input_shape[2];
  if (info.resize == ImageResize::tiles) return {width, height};
  if (info.resize == ImageResize::stretch) return {sample_width, sample_height};
  const auto scaled = [](std::int64_t length, std::int64_t to, std::int64_t from) {
    return std::max<std::int64_t>(((2 * length * to) + from) / (2 * from), 1);
  };
  if (width * sample_height >= height * sample_width) return {sample_width, scaled(height, sample_width, width)};
  return {scaled(width, sample_height, height), sample_height};
}

void paint_image(const Image& image, const ImageView& view, const DataInfo& info, const ColourJitter& jitter,
                 std::optional<RandomKey> key, float* out) {
  const Covered columns = covered_columns(view, info);
  const Covered rows = covered_rows(view, info);
  const std::int64_t plane = columns.count * rows.count;
  std::vector<float> shown(static_cast<std::size_t>(3 * plane));
  kernels::resize_image(image, axis_over(columns, image.box.width, view.width),
                        axis_over(rows, image.box.height, view.height), Interpolation::bilinear, view.is_mirrored,
                        shown.data());
  write_channels({shown.data(), plane}, info, jitter, key, shown.data());

  const std::int64_t height = info.input_shape[1];
  const std::int64_t width = info.input_shape[2];
  std::fill_n(out, info.input_shape[0] * height * width, 0.0F);
  const float* source = shown.data();
  for (std::int64_t channel = 0; channel < info.input_shape[0]; ++channel) {
    for (std::int64_t row = 0; row < rows.count; ++row, source += columns.count) {
      std::copy_n(source, columns.count, out + (((channel * height) + rows.place_of(row)) * width) + columns.first);
    }
  }
}

Tensor mask_in_view(const Tensor& classes, const ImageView& view, const DataInfo& info) {
  const Covered columns = covered_columns(view, info);
  const Covered rows = covered_rows(view, info);
  const auto under_centre = [](std::int64_t pixel, std::int64_t length, std::int64_t resized) {
    return ((2 * pixel) + 1) * length / (2 * resized);
  };
  std::vector<std::int64_t> source_columns;
  source_columns.reserve(static_cast<std::size_t>(columns.count));
  for (std::int64_t column = 0; column < columns.count; ++column) {
    source_columns.push_back(under_centre(columns.skipped + column, classes.size(1), view.width));
  }

  Tensor sample = at::full({info.input_shape[1], info.input_shape[2]}, ignored_target, at::kLong);
  const auto source = classes.accessor<std::int16_t, 2>();
  auto target = sample.accessor<std::int64_t, 2>();
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const auto source_row = source[under_centre(rows.skipped + row, classes.size(0), view.height)];
    auto target_row = target[rows.place_of(row)];
    for (std::int64_t column = 0; const std::int64_t from : source_columns) {
      target_row[columns.place_of(column++)] = source_row[from];
    }
  }
  return sample;
}

BoundingBox box_in_view(const BoundingBox& box, std::int64_t width, std::int64_t height, const ImageView& view,
                        const DataInfo& info) {
  const auto moved = [](float edge, std::int64_t length, std::int64_t resized, std::int64_t start) {
    const double scale = static_cast<double>(resized) / static_cast<double>(length);
    return static_cast<float>((edge * scale) + static_cast<double>(start));
  };
  BoundingBox seen{.left = moved(box.left, width, view.width, view.left),
                   .top = moved(box.top, height, view.height, view.top),
                   .right = moved(box.right, width, view.width, view.left),
                   .bottom = moved(box.bottom, height, view.height, view.top)};
  const auto flip = [](float& low, float& high, std::int64_t side) {
    std::swap(low, high);
    low = static_cast<float>(side) - low;
    high = static_cast<float>(side) - high;
  };
  if (view.is_mirrored) flip(seen.left, seen.right, info.input_shape[2]);
  if (view.is_upside_down) flip(seen.top, seen.bottom, info.input_shape[1]);
  return seen;
}

Image decode_whole(std::string_view bytes, const std::string& place, const DataInfo& info) {
  try {
    return decode_for_model(EncodedImage(bytes), {}, info);
  } catch (const BadImage& error) {
    refuse_image(place, error);
  }
}

Image read_whole_image(const std::string& file, const DataInfo& info) {
  try {
    return decode_whole(read_image_file(file), file, info);
  } catch (const BadImage& error) {
    refuse_image(file, error);
  }
}

WholeImage whole_image(const std::string& file, std::int64_t width, std::int64_t height, const DataInfo& info) {
  const ImageView view = whole_view(width, height, info);
  const auto read_tiles = [file, info]() -> WholeImage::TileReader {
    const auto image = std::make_shared<const Image>(read_whole_image(file, info));
    return [image, info](std::int64_t /*slice*/, std::int64_t top, std::int64_t left) {
      Tensor tile = kernels::empty_floats(info.input_shape);
      paint_image(*image, {image->box.width, image->box.height, -left, -top}, info, {}, std::nullopt,
                  kernels::floats(tile));
      return tile;
    };
  };
  return {.file = file,
          .width = width,
          .height = height,
          .shown_width = view.width,
          .shown_height = view.height,
          .read_tiles = read_tiles};
}

Tensor empty_samples(const DataInfo& info, std::int64_t count) {
  return kernels::empty_floats({count, info.input_shape[0], info.input_shape[1], info.input_shape[2]});
}

}  // namespace trainctl
