#include "data/annotations/stated_boxes.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <mutex>
#include <numbers>
#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "base/mapped_file.h"
#include "data/annotations/folder_names.h"
#include "io/images/image.h"
#include "io/images/orientation.h"

namespace trainctl {

namespace {

/// A box may reach this share of the image's side beyond it.
constexpr double most_overhang = 0.2;

struct UprightSize {
  double width = 0;
  double height = 0;
  int orientation = 1;
};

UprightSize read_upright_size(const std::string& file) {
  try {
    if (!is_existing_file(file)) throw BadImage("it is not a file");
    // Of a mapped file, only the pages that hold the header are read.
    const MappedFile mapped(file);
    const EncodedImage image(mapped.bytes());
    return {static_cast<double>(image.width()), static_cast<double>(image.height()), image.orientation()};
  } catch (const BadImage& error) {
    throw Error(ExitCode::bad_data, file, ": cannot be read as an image: ", error.what(),
                "; replace it, or remove it and its annotations");
  }
}

std::optional<DrawnOn> fit_of_stated_size(const StatedImage& image, const UprightSize& size) {
  if (image.width <= 0 || image.height <= 0) return std::nullopt;
  if (image.width == size.width && image.height == size.height) return DrawnOn::upright;
  const bool is_swapped = image.width == size.height && image.height == size.width;
  if (is_swapped && Orientation(size.orientation).swaps_axes) return DrawnOn::stored;
  throw Error(ExitCode::bad_data, image.annotation_file, ": describes an image of ", image.width, " by ", image.height,
              " pixels, but ", image.file, " has ", size.width, " by ", size.height,
              "; use the image that was labelled, or ", is_swapped ? "turn" : "scale",
              " the boxes and correct the size");
}

/// `width` and `height` are the stored image's.
void turn_upright(StatedBox& box, const Orientation& orientation, double width, double height) {
  if (orientation.from_right) std::tie(box.left, box.right) = std::pair(width - box.right, width - box.left);
  if (orientation.from_bottom) std::tie(box.top, box.bottom) = std::pair(height - box.bottom, height - box.top);
  if (!orientation.swaps_axes) return;
  std::swap(box.left, box.top);
  std::swap(box.right, box.bottom);
}

/// Shares of the sides, read as pixels, all lie in the image's first corner.
void refuse_shares(const StatedImage& image, const UprightSize& size) {
  constexpr double corner = 2;
  const auto is_in_corner = [](const StatedBox& box) { return box.right <= corner && box.bottom <= corner; };
  const auto has_fraction = [](const StatedBox& box) {
    const bool has_area = box.right > box.left && box.bottom > box.top;
    return has_area && (box.right != std::round(box.right) || box.bottom != std::round(box.bottom));
  };
  if (std::min(size.width, size.height) <= 4 * corner || !std::ranges::all_of(image.boxes, is_in_corner)) return;
  if (std::ranges::none_of(image.boxes, has_fraction)) return;
  throw Error(
      ExitCode::bad_data, image.annotation_file, ": the boxes of ", image.file,
      " are normalised to the range from 0 to 1, but this format has pixels; multiply them by the image's size");
}

void refuse_far_box(const StatedBox& box, const StatedImage& image, double width, double height, BoxFormat format) {
  const auto is_near = [](double edge, double side) {
    return edge >= -most_overhang * side && edge <= (1 + most_overhang) * side;
  };
  if (is_near(box.left, width) && is_near(box.right, width) && is_near(box.top, height) &&
      is_near(box.bottom, height)) {
    return;
  }
  constexpr std::array<std::string_view, 3> meanings = {
      "COCO's bbox is left, top, width and height", "VOC's bndbox has the corners in pixels",
      "YOLO's values are the centre, width and height, as shares of the image's sides"};
  const auto point = [](double x, double y) { return cat('(', significant(x, 6), ", ", significant(y, 6), ')'); };
  throw Error(ExitCode::bad_data, image.annotation_file, ": a box from ", point(box.left, box.top), " to ",
              point(box.right, box.bottom), " lies far outside ", image.file, ", which has ", width, " by ", height,
              " pixels; correct it (", meanings.at(static_cast<std::size_t>(format)), ')');
}

/// `turn` takes the boxes to the upright image.
AnnotatedImage fit_to_image(const StatedImage& stated, const UprightSize& size, const Orientation& turn,
                            BoxFormat format) {
  AnnotatedImage image{stated.file, std::llround(size.width), std::llround(size.height), stated.id};
  const double width = turn.swaps_axes ? size.height : size.width;
  const double height = turn.swaps_axes ? size.width : size.height;
  if (format != BoxFormat::yolo) refuse_shares(stated, size);
  const auto clipped = [](double edge, double side) { return static_cast<float>(std::clamp(edge, 0.0, side)); };
  for (StatedBox box : stated.boxes) {
    if (format == BoxFormat::yolo) {
      box.left *= width;
      box.right *= width;
      box.top *= height;
      box.bottom *= height;
    }
    refuse_far_box(box, stated, width, height, format);
    turn_upright(box, turn, width, height);
    const BoundingBox inside{clipped(box.left, size.width), clipped(box.top, size.height),
                             clipped(box.right, size.width), clipped(box.bottom, size.height)};
    if (inside.area() > 0) image.boxes.push_back({inside, box.label, box.is_crowd, box.is_difficult});
  }
  return image;
}

/// A few are slips of the mouse. Many mean that the numbers are not what the format says.
void report_lost_boxes(const StatedAnnotations& stated, const BoxAnnotations& fitted, const fs::path& place) {
  constexpr std::int64_t few = 10;
  std::int64_t kept = 0;
  std::int64_t lost = 0;
  std::vector<std::string> files;
  for (std::size_t i = 0; i < fitted.images.size(); ++i) {
    const std::int64_t missing = std::ssize(stated.images[i].boxes) - std::ssize(fitted.images[i].boxes);
    kept += std::ssize(fitted.images[i].boxes);
    lost += missing;
    if (missing > 0) files.push_back(fs::path(fitted.images[i].file).filename());
  }
  if (lost > 0 && (kept == 0 || (lost > few && 3 * lost > kept))) {
    throw Error(ExitCode::bad_data, place, ": ", with_commas(lost), " of its ", with_commas(kept + lost),
                " boxes have no area, as in ", few_of(files, 2), "; check the order and the meaning of their numbers");
  }
  if (kept == 0) {
    throw Error(ExitCode::bad_data, place, ": has no box for any of its ", counted(std::ssize(fitted.images), "image"),
                "; export the annotations again, with their boxes");
  }
  if (lost > 0) {
    log::info(place, ": leaving out ", with_commas(lost), lost == 1 ? " box" : " boxes", " without area, in ",
              few_of(files, 2));
  }
}

}  // namespace

void StatedBox::enclose(std::span<const double> points) {
  left = right = points[0];
  top = bottom = points[1];
  for (std::size_t i = 2; i + 1 < points.size(); i += 2) {
    left = std::min(left, points[i]);
    right = std::max(right, points[i]);
    top = std::min(top, points[i + 1]);
    bottom = std::max(bottom, points[i + 1]);
  }
}

void StatedBox::rotate(double degrees) {
  if (degrees == 0 || right <= left || bottom <= top) return;
  const double cosine = std::abs(std::cos(degrees * std::numbers::pi / 180));
  const double sine = std::abs(std::sin(degrees * std::numbers::pi / 180));
  const double width = right - left;
  const double height = bottom - top;
  const double wider = ((width * cosine) + (height * sine) - width) / 2;
  const double higher = ((width * sine) + (height * cosine) - height) / 2;
  left -= wider;
  right += wider;
  top -= higher;
  bottom += higher;
}

BoxAnnotations fit_to_images(StatedAnnotations stated, const fs::path& place, std::optional<DrawnOn> drawn_on) {
  std::ranges::stable_sort(stated.images, {}, &StatedImage::file);
  const auto twice = std::ranges::adjacent_find(stated.images, {}, &StatedImage::file);
  if (twice != stated.images.end()) {
    throw Error(ExitCode::bad_data, place, ": names ", twice->file, " twice; keep one entry for each image");
  }
  std::vector<UprightSize> sizes(stated.images.size());
  std::vector<OrientationEvidence> evidence(sizes.size());
  for_each_file(sizes.size(), [&](std::size_t i) {
    const StatedImage& image = stated.images[i];
    sizes[i] = read_upright_size(image.file);
    evidence[i] = {.image = image.file,
                   .orientation = sizes[i].orientation,
                   .is_square = sizes[i].width == sizes[i].height,
                   .size_fits = fit_of_stated_size(image, sizes[i])};
  });
  // YOLO's files state no size, and its own loaders turn each image upright.
  if (!drawn_on && stated.format == BoxFormat::yolo) drawn_on = DrawnOn::upright;
  const std::vector<int> orientations = label_orientations(evidence, drawn_on);

  BoxAnnotations fitted{stated.format, stated.classes, stated.category_ids, stated.has_named_classes};
  fitted.images.reserve(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    fitted.images.push_back(fit_to_image(stated.images[i], sizes[i], Orientation(orientations[i]), stated.format));
  }
  report_lost_boxes(stated, fitted, place);
  return fitted;
}

std::int64_t label_among(const std::vector<std::string>& class_names, const std::string& name,
                         const std::string& file) {
  const auto found = std::ranges::find(class_names, name);
  if (found != class_names.end()) return found - class_names.begin();
  throw BadKey("class_names", file, " has the class ", in_quotes(name), ", which is not among ", few_of(class_names),
               "; add it, or correct the file");
}

std::optional<double> read_coordinate(std::string_view text) {
  std::string number(trim(text));
  std::ranges::replace(number, ',', '.');
  double value = 0;
  const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
  if (error != std::errc() || end != number.data() + number.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

void for_each_file(std::size_t count, const std::function<void(std::size_t)>& work) {
  constexpr std::size_t files_for_a_thread = 32;
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> first_failed = count;
  std::exception_ptr failure;
  std::mutex mutex;
  const auto take_turns = [&] {
    for (std::size_t index = next++; index < first_failed; index = next++) {
      try {
        work(index);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (index > first_failed) return;
        first_failed = index;
        failure = std::current_exception();
      }
    }
  };
  {
    // More threads than cores, as they mostly wait for the disk.
    const auto most_threads = static_cast<std::size_t>(std::clamp(2 * usable_cores(), 4, 32));
    std::vector<std::jthread> others(std::min(count / files_for_a_thread, most_threads - 1));
    for (std::jthread& other : others) other = std::jthread(take_turns);
    take_turns();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace trainctl
