#include "data/annotations/yolo_text.h"

#include <algorithm>
#include <cmath>

#include "data/annotations/folder_names.h"

namespace trainctl {

namespace {

constexpr double most_numbered_classes = 100'000;

/// Empty if a word is no number.
std::vector<double> numbers_in_line(std::string_view line) {
  constexpr std::string_view spaces = " \t";
  std::vector<double> numbers;
  for (std::size_t at = line.find_first_not_of(spaces); at < line.size(); at = line.find_first_not_of(spaces, at)) {
    const std::string_view word = line.substr(at, line.find_first_of(spaces, at) - at);
    const std::optional<double> number = read_coordinate(word);
    if (!number) return {};
    numbers.push_back(*number);
    at += word.size();
  }
  return numbers;
}

bool is_class_number(double number) {
  return number >= 0 && number < most_numbered_classes && number == std::floor(number);
}

/// Throws BadValue.
StatedBox yolo_box(std::string_view line, const YoloClasses& classes) {
  const std::vector<double> numbers = numbers_in_line(line);
  // A sixth number is a score, or the id of a track.
  const bool is_box = numbers.size() == 5 || numbers.size() == 6 || (classes.has_keypoints && numbers.size() > 6);
  const bool is_polygon = !is_box && numbers.size() >= 7 && numbers.size() % 2 == 1;
  if ((!is_box && !is_polygon) || !is_class_number(numbers[0])) {
    throw BadValue(
        "is no YOLO box; write the class's number, and then the centre's x and y, the width and the height, "
        "or a polygon's points, with spaces between them");
  }
  StatedBox box{.label = std::llround(numbers[0])};
  if (!classes.names.empty() && box.label >= std::ssize(classes.names)) {
    throw BadValue("has the class ", box.label, ", but ", classes.source, " names only those from 0 to ",
                   classes.names.size() - 1, "; add its name, or correct the line");
  }
  const std::span<const double> values = std::span(numbers).subspan(1, is_box ? 4 : numbers.size() - 1);
  if (const double largest = std::ranges::max(values); largest > 2) {
    throw BadValue("has the value ", largest,
                   ", but YOLO's go from 0 to 1; divide pixels by the image's width and height");
  }
  if (is_polygon) {
    box.enclose(values);
    return box;
  }
  box.left = values[0] - (values[2] / 2);
  box.right = values[0] + (values[2] / 2);
  box.top = values[1] - (values[3] / 2);
  box.bottom = values[1] + (values[3] / 2);
  return box;
}

void read_yolo_file(StatedImage& image, const YoloClasses& classes) {
  const std::vector<std::string> lines = read_trimmed_lines(image.annotation_file);
  for (std::size_t line = 0; line < lines.size(); ++line) {
    if (lines[line].empty() || lines[line].starts_with('#')) continue;
    try {
      image.boxes.push_back(yolo_box(lines[line], classes));
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, image.annotation_file, ':', line + 1, ": ", error.what());
    }
  }
}

}  // namespace

bool looks_like_yolo(const fs::path& file) {
  for (const std::string& line : split(first_text_of(file, 1024), "\n")) {
    if (trim(line).empty() || line.starts_with('#')) continue;
    // The last word of a long line may be cut.
    const std::vector<double> numbers = numbers_in_line(line.substr(0, line.find(' ', 256)));
    return numbers.size() >= 5 && is_class_number(numbers[0]);
  }
  return false;
}

StatedAnnotations read_yolo(std::vector<StatedImage> images, const YoloClasses& classes) {
  for_each_file(images.size(), [&](std::size_t i) {
    if (!images[i].annotation_file.empty()) read_yolo_file(images[i], classes);
  });
  StatedAnnotations stated{
      .format = BoxFormat::yolo, .classes = classes.names, .has_named_classes = !classes.names.empty()};
  for (const StatedImage& image : images) {
    for (const StatedBox& box : image.boxes) {
      while (std::ssize(stated.classes) <= box.label) stated.classes.push_back(cat(stated.classes.size()));
    }
  }
  stated.images = std::move(images);
  return stated;
}

}  // namespace trainctl
