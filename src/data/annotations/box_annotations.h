#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/files.h"
#include "config/codec.h"
#include "data/annotations/label_orientation.h"
#include "io/images/bounding_box.h"

namespace trainctl {

enum class BoxFormat : std::uint8_t { coco, voc, yolo };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<BoxFormat> = {"coco", "voc", "yolo"};

/// What becomes of an image without an XML or text file.
enum class Unlabelled : std::uint8_t { background, skip };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<Unlabelled> = {"background", "skip"};

struct AnnotatedBox {
  BoundingBox box;  ///< In the upright image's pixels, and clipped to it.
  std::int64_t label = 0;
  bool is_crowd = false;
  bool is_difficult = false;
};

struct AnnotatedImage {
  std::string file;
  std::int64_t width = 0;  ///< Of the upright image.
  std::int64_t height = 0;
  std::optional<std::int64_t> id;  ///< COCO's, if it is a number.
  std::vector<AnnotatedBox> boxes;
};

struct BoxAnnotations {
  BoxFormat format = BoxFormat::coco;
  std::vector<std::string> classes;
  std::vector<std::int64_t> category_ids;  ///< COCO's id of each class. Empty for other formats.
  bool has_named_classes = true;           ///< False for YOLO without names, whose classes are "0", "1" and so on.
  std::vector<AnnotatedImage> images;      ///< In the order of their paths.
};

/// Where boxes and their images lie. What is not given is found, if only one choice fits. Relative paths start at the
/// folder that `path` is, or is in.
struct BoxSource {
  fs::path path;                        ///< A folder, a COCO JSON file, or a YOLO data.yaml for its training split.
  std::optional<fs::path> annotations;  ///< The JSON file, or the folder of XML or text files.
  std::optional<fs::path> images;       ///< The folder of images.
  std::optional<fs::path> list;         ///< A text file that names the images to take.
  std::optional<BoxFormat> format;
  /// The classes, in order. They name YOLO's numbers. In COCO and VOC, each box's class must be one of them.
  std::vector<std::string> class_names;
  std::optional<DrawnOn> drawn_on;
  std::optional<Unlabelled> unlabelled;
  bool may_join_splits = false;  ///< Whether a COCO file may have images from the folders of several splits.
};

/// Reads the annotations, and the header of each image. Throws an Error about bad data, or BadKey with the name of a
/// member of BoxSource.
BoxAnnotations read_box_annotations(const BoxSource& source);

struct BoxLayout {
  BoxSource training;
  std::optional<BoxSource> validation;
  std::optional<BoxSource> test;
};

/// The splits of the boxes at `path`, from the names of its files and the first bytes of a few. Nothing for data of
/// another kind.
std::optional<BoxLayout> find_box_layout(const fs::path& path);

}  // namespace trainctl
