#pragma once

#include <functional>

#include "data/annotations/box_annotations.h"

// Annotations as their files state them, before the images are looked at.

namespace trainctl {

struct StatedBox {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
  std::int64_t label = 0;
  bool is_crowd = false;
  bool is_difficult = false;

  /// Becomes the bounds of the points `x, y, x, y, ...`, of which there is at least one.
  void enclose(std::span<const double> points);
  /// Becomes the bounds of itself, turned about its centre. CVAT stores such an angle beside the box.
  void rotate(double degrees);
};

struct StatedImage {
  std::string file;
  std::string annotation_file;
  double width = 0;  ///< 0 if it is not stated.
  double height = 0;
  std::optional<std::int64_t> id;
  std::vector<StatedBox> boxes;  ///< YOLO's are in shares of the image's sides.
};

struct StatedAnnotations {
  BoxFormat format = BoxFormat::coco;
  std::vector<std::string> classes;
  std::vector<std::int64_t> category_ids;
  bool has_named_classes = true;
  std::vector<StatedImage> images;
};

/// Reads each image's header, and scales, turns, checks and clips its boxes. `place` names all the annotations.
BoxAnnotations fit_to_images(StatedAnnotations stated, const fs::path& place, std::optional<DrawnOn> drawn_on);

/// The index of a class in `class_names`, or else BadKey.
std::int64_t label_among(const std::vector<std::string>& class_names, const std::string& name, const std::string& file);

/// A finite number, whose decimal mark may be a comma.
std::optional<double> read_coordinate(std::string_view text);

/// Calls `work` with each index below `count`, on several threads. It throws what the lowest index threw.
void for_each_file(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace trainctl
