#include "data/dense/mask_survey.h"

#include <map>

#include "base/error.h"
#include "io/files/digest.h"
#include "io/images/orientation.h"
#include "kernels/cpu/threads.h"

namespace trainctl {

namespace {

bool fills_a_square(const StoredMask& mask, std::int64_t pixel) {
  const std::int64_t row = pixel / mask.width;
  const std::int64_t column = pixel % mask.width;
  if (row + 3 > mask.height || column + 3 > mask.width) return false;
  const std::uint32_t* corner = mask.values.data() + pixel;
  for (std::int64_t i = 1; i < 9; ++i) {
    if (corner[(i / 3 * mask.width) + (i % 3)] != *corner) return false;
  }
  return true;
}

MaskSummary summary_of(StoredMask mask) {
  constexpr std::size_t most_values = 4096;  // A photograph has millions.
  std::map<std::uint32_t, std::pair<std::int64_t, bool>> found;
  auto current = found.end();
  for (std::int64_t pixel = 0; const std::uint32_t value : mask.values) {
    if (current == found.end() || current->first != value) current = found.try_emplace(value).first;
    auto& [pixels, has_area] = current->second;
    ++pixels;
    has_area = has_area || fills_a_square(mask, pixel);
    ++pixel;
    if (found.size() == most_values) break;
  }

  MaskSummary summary{.hash = xxh3_bits({reinterpret_cast<const char*>(mask.values.data()),
                                         mask.values.size() * sizeof(std::uint32_t)})};
  mask.values = std::vector<std::uint32_t>();
  for (const auto& [value, counts] : found) {
    mask.values.push_back(value);
    summary.pixels.push_back(counts.first);
    summary.has_area.push_back(counts.second);
  }
  summary.distinct = std::move(mask);
  return summary;
}

StoredMask read_mask_file(const std::string& file) {
  try {
    return read_mask(read_image_file(file), file);
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, file, ": cannot be decoded: ", error.what(), "; replace or remove it");
  }
}

/// Makes it grey levels or colours of 8 bits.
void make_plain(StoredMask& mask, MaskEncoding encoding) {
  const std::uint32_t kept_bits = encoding == MaskEncoding::grey ? 0xffU : 0xffffffU;
  for (std::uint32_t& value : mask.values) value = colour_in(mask, value) & kept_bits;
  mask.encoding = encoding;
  mask.bit_depth = 8;
  mask.palette.clear();
}

bool is_all_grey(const StoredMask& mask) {
  return std::ranges::all_of(mask.values, [&](std::uint32_t value) { return is_grey_colour(colour_in(mask, value)); });
}

/// The files of one image may be saved differently, as BUSI's are in 1 bit and in RGB.
void join_masks(StoredMask& mask, StoredMask further) {
  if (mask.encoding != further.encoding || mask.bit_depth != further.bit_depth || mask.palette != further.palette) {
    const MaskEncoding shared = is_all_grey(mask) && is_all_grey(further) ? MaskEncoding::grey : MaskEncoding::colour;
    make_plain(mask, shared);
    make_plain(further, shared);
  }
  // A threshold goes by a colour's brightest channel.
  const auto height_of = [is_colour = mask.encoding == MaskEncoding::colour](std::uint32_t value) {
    return is_colour ? std::max({value >> 16U, (value >> 8U) & 0xffU, value & 0xffU}) : value;
  };
  for (std::size_t pixel = 0; pixel < mask.values.size(); ++pixel) {
    mask.values[pixel] = std::ranges::max(mask.values[pixel], further.values[pixel], {}, height_of);
  }
  mask.is_lossy = mask.is_lossy || further.is_lossy;
}

MaskSummary survey_pair(const MaskPair& pair, OrientationEvidence& evidence) {
  StoredMask mask = read_mask(pair);
  try {
    const std::string bytes = read_image_file(pair.image);
    const EncodedImage image(bytes);
    const bool fits_upright = image.width() == mask.width && image.height() == mask.height;
    const bool is_swapped = image.width() == mask.height && image.height() == mask.width;
    if (!fits_upright && (!is_swapped || !Orientation(image.orientation()).swaps_axes)) {
      throw Error(ExitCode::bad_data, pair.mask, ": is ", mask.width, " by ", mask.height, " pixels, but ", pair.image,
                  " is ", image.width(), " by ", image.height(), "; give them one size");
    }
    evidence = {.image = pair.image,
                .orientation = image.orientation(),
                .is_square = image.width() == image.height(),
                .size_fits = fits_upright ? DrawnOn::upright : DrawnOn::stored};
    return summary_of(turned_mask(std::move(mask), fits_upright ? 1 : image.orientation()));
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, pair.image, ": cannot be decoded: ", error.what(), "; replace or remove it");
  }
}

}  // namespace

StoredMask read_mask(std::string_view bytes, const std::string& place) {
  try {
    return decode_mask(bytes);
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, place, ": cannot be decoded: ", error.what(), "; save the mask as a PNG");
  }
}

StoredMask read_mask(const MaskPair& pair) {
  StoredMask mask = read_mask_file(pair.mask);
  for (const std::string& file : pair.further_masks) {
    StoredMask further = read_mask_file(file);
    if (further.width != mask.width || further.height != mask.height) {
      throw Error(ExitCode::bad_data, file, ": is ", further.width, " by ", further.height, " pixels, but ", pair.mask,
                  " is ", mask.width, " by ", mask.height, "; give them one size");
    }
    join_masks(mask, std::move(further));
  }
  return turned_mask(std::move(mask), pair.orientation);
}

MaskSurvey survey_masks(std::vector<MaskPair> pairs, std::optional<DrawnOn> drawn_on) {
  std::vector<OrientationEvidence> evidence(pairs.size());
  std::vector<MaskSummary> summaries(pairs.size());
  std::vector<std::exception_ptr> failures(pairs.size());
  kernels::run_parts(kernels::parts_for(std::ssize(pairs) << 14), std::ssize(pairs), [&](kernels::Part part) {
    for (auto index = static_cast<std::size_t>(part.begin); std::cmp_less(index, part.end); ++index) {
      try {
        summaries[index] = survey_pair(pairs[index], evidence[index]);
      } catch (...) {
        failures[index] = std::current_exception();
        return;
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  const std::vector<int> orientations = label_orientations(evidence, drawn_on);
  for (std::size_t index = 0; index < pairs.size(); ++index) pairs[index].orientation = orientations[index];
  return {std::move(pairs), std::move(summaries)};
}

}  // namespace trainctl
