#include "data/annotations/coco_json.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "base/encoding.h"
#include "base/mapped_file.h"
#include "data/annotations/folder_names.h"
#include "io/files/size_limit.h"

// Most of a COCO file is polygons. simdjson's on-demand parser passes over them without reading their numbers.

namespace trainctl {

namespace {

namespace ondemand = simdjson::ondemand;

struct CocoCategory {
  std::int64_t id = 0;
  std::string name;
  std::string supercategory;
};

struct CocoBox {
  std::string image_id;
  std::int64_t category_id = 0;
  StatedBox box;
};

/// The file's three lists, which may come in any order.
struct CocoLists {
  std::vector<StatedImage> images;
  std::vector<std::string> image_ids;
  std::vector<CocoCategory> categories;
  std::vector<CocoBox> boxes;
};

/// Tools write numbers as text, and ids as either. Empty for null, a list or an object.
std::string scalar_text(ondemand::value value) {
  const ondemand::json_type type = value.type();
  if (type == ondemand::json_type::string) return std::string(std::string_view(value));
  if (type != ondemand::json_type::number && type != ondemand::json_type::boolean) return "";
  return std::string(trim(value.raw_json_token()));
}

std::optional<std::int64_t> whole_number_in(std::string_view text) {
  constexpr double most_exact = 9e15;
  const std::optional<double> number = read_coordinate(text);
  if (!number || *number != std::floor(*number) || std::abs(*number) > most_exact) return std::nullopt;
  return std::llround(*number);
}

/// The same for `7`, `7.0` and `"7"`.
std::string coco_id(ondemand::value value) {
  std::string text = scalar_text(value);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

/// The numbers in a polygon's lists. None for a run-length mask.
std::vector<double> polygon_points(std::string_view json) {
  std::vector<double> points;
  if (!json.starts_with('[')) return points;
  constexpr std::string_view marks = "[], \t\r\n";
  for (std::size_t at = json.find_first_not_of(marks); at < json.size(); at = json.find_first_not_of(marks, at)) {
    const std::string_view word = json.substr(at, json.find_first_of(marks, at) - at);
    const std::optional<double> number = read_coordinate(word);
    if (!number) return {};
    points.push_back(*number);
    at += word.size();
  }
  return points;
}

std::vector<double> bbox_numbers(ondemand::value value) {
  std::vector<double> numbers;
  if (value.type() != ondemand::json_type::array) return numbers;
  for (ondemand::value item : value.get_array()) {
    const std::optional<double> number = read_coordinate(scalar_text(item));
    if (!number) throw BadValue("has a bbox that is not numbers; write left, top, width and height");
    numbers.push_back(*number);
  }
  return numbers;
}

double rotation_among(ondemand::value attributes) {
  double degrees = 0;
  if (attributes.type() != ondemand::json_type::object) return degrees;
  for (ondemand::field field : attributes.get_object()) {
    if (field.key() == "rotation") degrees = read_coordinate(scalar_text(field.value())).value_or(0);
  }
  return degrees;
}

void read_coco_annotation(ondemand::object entry, CocoLists& lists) {
  CocoBox read;
  std::optional<std::int64_t> category_id;
  std::vector<double> bbox;
  std::string_view segmentation;
  double rotation = 0;
  for (ondemand::field field : entry) {
    const std::string_view key = field.escaped_key();
    if (key == "image_id") read.image_id = coco_id(field.value());
    if (key == "category_id") category_id = whole_number_in(scalar_text(field.value()));
    if (key == "bbox") bbox = bbox_numbers(field.value());
    if (key == "segmentation") segmentation = field.value().raw_json();
    if (key == "iscrowd") read.box.is_crowd = is_among(coco_id(field.value()), {"1", "true"});
    if (key == "attributes") rotation = rotation_among(field.value());
  }
  if (bbox.size() == 4) {
    read.box.left = bbox[0];
    read.box.top = bbox[1];
    read.box.right = bbox[0] + bbox[2];
    read.box.bottom = bbox[1] + bbox[3];
    read.box.rotate(rotation);
  } else if (const std::vector<double> points = polygon_points(segmentation); bbox.empty() && points.size() >= 2) {
    read.box.enclose(points);
  } else {
    throw BadValue("has no bbox of four numbers; write left, top, width and height, or name the file of instances");
  }
  if (!category_id) throw BadValue("has no category_id that is a whole number; give it one");
  read.category_id = *category_id;
  lists.boxes.push_back(std::move(read));
}

void read_coco_image(ondemand::object entry, CocoLists& lists) {
  StatedImage image;
  std::string id;
  std::string url;
  for (ondemand::field field : entry) {
    const std::string_view key = field.escaped_key();
    if (key == "id") id = coco_id(field.value());
    if (key == "file_name") image.file = scalar_text(field.value());
    if (key == "coco_url") url = scalar_text(field.value());
    if (key == "width") image.width = read_coordinate(scalar_text(field.value())).value_or(0);
    if (key == "height") image.height = read_coordinate(scalar_text(field.value())).value_or(0);
  }
  if (image.file.empty()) image.file = url;  // As in LVIS.
  if (id.empty() || image.file.empty()) throw BadValue("needs an id and a file_name; give it both");
  image.id = whole_number_in(id);
  lists.images.push_back(std::move(image));
  lists.image_ids.push_back(std::move(id));
}

void read_coco_category(ondemand::object entry, CocoLists& lists) {
  CocoCategory category;
  std::optional<std::int64_t> id;
  for (ondemand::field field : entry) {
    const std::string_view key = field.escaped_key();
    if (key == "id") id = whole_number_in(scalar_text(field.value()));
    if (key == "name") category.name = trim(scalar_text(field.value()));
    if (key == "supercategory") category.supercategory = trim(scalar_text(field.value()));
  }
  if (!id || category.name.empty()) throw BadValue("needs a name, and an id that is a whole number; give it both");
  category.id = *id;
  lists.categories.push_back(std::move(category));
}

CocoLists read_coco_lists(const fs::path& file) {
  constexpr SizeLimit coco_file{"a COCO file", 4000, "split it, or leave out its polygons"};
  coco_file.require(static_cast<std::size_t>(File::to_read(file, ExitCode::bad_data).size()), file);
  const MappedFile mapped(file);
  const bool is_plain = mapped.bytes().starts_with('{') && is_utf8(mapped.bytes());
  const simdjson::padded_string text =
      is_plain ? simdjson::padded_string(mapped.bytes()) : simdjson::padded_string(decode_text(mapped.bytes(), file));
  finish_reading(mapped.bytes());
  CocoLists lists;
  std::string list;
  std::size_t index = 0;
  try {
    ondemand::parser parser;
    ondemand::document document = parser.iterate(text);
    for (ondemand::field field : document.get_object()) {
      if (!is_among(field.escaped_key(), {"images", "annotations", "categories"})) continue;
      list = field.escaped_key();
      index = 0;
      auto* read_entry = list == "images" ? read_coco_image : read_coco_annotation;
      if (list == "categories") read_entry = read_coco_category;
      for (ondemand::object entry : field.value().get_array()) {
        read_entry(entry, lists);
        ++index;
      }
      list.clear();
    }
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
  } catch (const simdjson::simdjson_error&) {
    throw Error(ExitCode::bad_data, file, ": is not COCO's JSON",
                list.empty() ? "" : cat(" at ", list, '[', index, ']'),
                ", or is damaged; it must be one object with lists of images, annotations and categories");
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, file, ": ", list, '[', index, "] ", error.what());
  }
  if (lists.images.empty() || lists.categories.empty()) {
    throw Error(ExitCode::bad_data, file, ": has no ", lists.images.empty() ? "images" : "categories",
                "; name a COCO file, with lists of images, annotations and categories");
  }
  return lists;
}

/// Roboflow lists the project as category 0, and as the supercategory of all the others.
void drop_project_category(std::vector<CocoCategory>& categories, const std::set<std::int64_t>& used) {
  const CocoCategory& first = categories[0];
  if (first.id != 0 || first.supercategory != "none" || used.contains(0) || categories.size() == 1) return;
  const auto is_below_first = [&](const CocoCategory& other) { return other.supercategory == first.name; };
  if (std::all_of(categories.begin() + 1, categories.end(), is_below_first)) categories.erase(categories.begin());
}

/// Fills in the classes and their ids, and returns the label of each category.
std::map<std::int64_t, std::int64_t> take_coco_classes(CocoLists& lists, const std::vector<std::string>& class_names,
                                                       const fs::path& file, StatedAnnotations& stated) {
  std::vector<CocoCategory>& categories = lists.categories;
  std::ranges::stable_sort(categories, {}, &CocoCategory::id);
  if (const auto twice = std::ranges::adjacent_find(categories, {}, &CocoCategory::id); twice != categories.end()) {
    throw Error(ExitCode::bad_data, file, ": two categories have the id ", twice->id, "; give each its own");
  }
  std::set<std::int64_t> used;
  for (const CocoBox& box : lists.boxes) used.insert(box.category_id);
  drop_project_category(categories, used);
  std::set<std::string> names;
  for (CocoCategory& category : categories) {
    if (!names.insert(category.name).second) category.name += cat(" (", category.id, ')');
    if (class_names.empty()) stated.classes.push_back(category.name);
  }
  if (!class_names.empty()) stated.classes = class_names;
  // A class that the file lacks gets an id that it does not use.
  for (std::int64_t label = 0; label < std::ssize(stated.classes); ++label) {
    stated.category_ids.push_back(categories.back().id + 1 + label);
  }
  std::map<std::int64_t, std::int64_t> labels;
  for (const CocoCategory& category : categories) {
    if (!used.contains(category.id) && std::ranges::count(stated.classes, category.name) == 0) continue;
    const std::int64_t label = label_among(stated.classes, category.name, file);
    labels[category.id] = label;
    stated.category_ids[static_cast<std::size_t>(label)] = category.id;
  }
  return labels;
}

}  // namespace

bool looks_like_coco(const fs::path& file) {
  constexpr std::size_t windows = 16;
  constexpr std::size_t window_size = 32768;
  if (!has_ending(file, ".json") || !first_text_of(file, 256).starts_with('{')) return false;
  const MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  std::string sample(bytes.substr(0, windows * window_size));
  for (std::size_t window = 1; window <= windows && bytes.size() > windows * window_size; ++window) {
    sample += bytes.substr((bytes.size() - window_size) * window / windows, window_size);
  }
  std::erase_if(sample, [](unsigned char byte) { return byte <= ' '; });
  const auto has = [&](std::string_view text) { return sample.find(text) != std::string::npos; };
  const bool has_lists = has(R"("images":[{)") || has(R"("annotations":[{)");
  return has_lists && has(R"("image_id":)") && has(R"("category_id":)") && has(R"("bbox":)");
}

StatedAnnotations read_coco(const fs::path& file, const std::vector<std::string>& class_names) {
  CocoLists lists = read_coco_lists(file);
  StatedAnnotations stated{.format = BoxFormat::coco, .images = std::move(lists.images)};
  const std::map<std::int64_t, std::int64_t> labels = take_coco_classes(lists, class_names, file, stated);
  std::unordered_map<std::string_view, StatedImage*> images;
  for (std::size_t i = 0; i < stated.images.size(); ++i) {
    stated.images[i].annotation_file = file;
    if (images.emplace(lists.image_ids[i], &stated.images[i]).second) continue;
    throw Error(ExitCode::bad_data, file, ": two images have the id ", lists.image_ids[i], "; give each its own");
  }
  for (std::size_t i = 0; i < lists.boxes.size(); ++i) {
    CocoBox& read = lists.boxes[i];
    const auto image = images.find(read.image_id);
    if (image == images.end()) {
      throw Error(ExitCode::bad_data, file, ": annotations[", i, "] has the image_id ", in_quotes(read.image_id),
                  ", which no image has; add the image, or remove the annotation");
    }
    const auto label = labels.find(read.category_id);
    if (label == labels.end()) {
      throw Error(ExitCode::bad_data, file, ": annotations[", i, "] has the category_id ", read.category_id,
                  ", which no category has; add the category, or correct the annotation");
    }
    read.box.label = label->second;
    image->second->boxes.push_back(read.box);
  }
  return stated;
}

}  // namespace trainctl
