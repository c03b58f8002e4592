#include "data/annotations/label_orientation.h"

#include <algorithm>

#include "base/error.h"
#include "io/images/orientation.h"

namespace trainctl {

namespace {

std::optional<DrawnOn> shown_by_size(const OrientationEvidence& image) {
  const bool changes_size = Orientation(image.orientation).swaps_axes && !image.is_square;
  return changes_size ? image.size_fits : std::nullopt;
}

/// `open` is an image whose own size cannot tell.
DrawnOn shown_by_others(std::span<const OrientationEvidence> images, const OrientationEvidence& open) {
  const auto stored = std::ranges::find(images, DrawnOn::stored, shown_by_size);
  const auto upright = std::ranges::find(images, DrawnOn::upright, shown_by_size);
  const bool has_stored = stored != images.end();
  const bool has_upright = upright != images.end();
  if (has_stored != has_upright) return has_stored ? DrawnOn::stored : DrawnOn::upright;
  const std::string others = has_stored
                                 ? cat(stored->image, " was labelled as stored, but ", upright->image, " upright")
                                 : "No other image shows it either";
  throw BadKey("drawn_on", "missing; EXIF turns or mirrors ", open.image,
               ", and its size does not show whether it was labelled before or after that. ", others,
               ". Write upright if the labelling tool showed such images as a photo viewer does, or else stored");
}

}  // namespace

std::vector<int> label_orientations(std::span<const OrientationEvidence> images, std::optional<DrawnOn> written) {
  std::optional<DrawnOn> usual = written;
  std::vector<int> orientations;
  orientations.reserve(images.size());
  for (const OrientationEvidence& image : images) {
    std::optional<DrawnOn> drawn_on = shown_by_size(image);
    if (!drawn_on && image.orientation > 1) {
      if (!usual) usual = shown_by_others(images, image);
      drawn_on = usual;
    }
    orientations.push_back(drawn_on == DrawnOn::stored ? image.orientation : 1);
  }
  return orientations;
}

}  // namespace trainctl
