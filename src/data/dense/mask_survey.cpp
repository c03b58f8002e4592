#include "data/dense/mask_survey.h"

#include <map>

#include "base/error.h"
#include "base/log.h"
#include "io/files/digest.h"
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

MaskSummary survey_pair(MaskPair& pair) {
  const std::string* file = &pair.mask;
  try {
    StoredMask mask = read_mask(read_image_file(*file), *file);
    file = &pair.image;
    const std::string bytes = read_image_file(*file);
    const EncodedImage image(bytes);
    const bool is_upright = image.width() == mask.width && image.height() == mask.height;
    if (is_upright || (image.orientation() >= 5 && image.width() == mask.height && image.height() == mask.width)) {
      pair.orientation = is_upright ? 1 : image.orientation();
      MaskSummary summary = summary_of(turned_mask(std::move(mask), pair.orientation));
      summary.image_orientation = image.orientation();
      return summary;
    }
    throw Error(ExitCode::bad_data, pair.mask, ": is ", mask.width, " by ", mask.height, " pixels, but ", pair.image,
                " is ", image.width(), " by ", image.height(), "; give them one size");
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, *file, ": cannot be decoded: ", error.what(), "; replace or remove it");
  }
}

/// A half turn, or a quarter turn of a square, leaves the size as it is. Then the other masks show how the tool drew
/// them.
void settle_orientations(std::vector<MaskPair>& pairs, const std::vector<MaskSummary>& masks) {
  std::vector<std::size_t> open;
  std::int64_t turned = 0;
  std::int64_t upright = 0;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const MaskSummary& mask = masks[index];
    if (mask.image_orientation >= 5 && mask.distinct.width != mask.distinct.height) {
      ++(pairs[index].orientation > 1 ? turned : upright);
    } else if (mask.image_orientation > 1) {
      open.push_back(index);
    }
  }
  if (turned > 0 && upright == 0) {
    for (const std::size_t index : open) pairs[index].orientation = masks[index].image_orientation;
  } else if (!open.empty() && (turned > 0 || upright == 0)) {
    log::warning("EXIF turns ", counted(std::ssize(open), "image"), ", such as ", pairs[open[0]].image,
                 ", whose masks are taken to be upright already; if they were drawn on the stored pixels, remove the "
                 "images' tags");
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

std::vector<MaskSummary> survey_masks(std::vector<MaskPair>& pairs) {
  std::vector<MaskSummary> summaries(pairs.size());
  std::vector<std::exception_ptr> failures(pairs.size());
  kernels::run_parts(kernels::parts_for(std::ssize(pairs) << 14), std::ssize(pairs), [&](kernels::Part part) {
    for (auto index = static_cast<std::size_t>(part.begin); std::cmp_less(index, part.end); ++index) {
      try {
        summaries[index] = survey_pair(pairs[index]);
      } catch (...) {
        failures[index] = std::current_exception();
        return;
      }
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
  settle_orientations(pairs, summaries);
  return summaries;
}

}  // namespace trainctl
