#include "data/annotations/voc_xml.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/encoding.h"
#include "data/annotations/folder_names.h"
#include "data/class_order.h"
#include "io/files/size_limit.h"
#include "io/tabular/xml_reader.h"

namespace trainctl {

namespace {

/// In UTF-8, and without the declaration, which is often wrong about the encoding.
std::string voc_text(const std::string& file) {
  constexpr SizeLimit voc_file{"an XML file of one image's boxes", 64};
  const std::string bytes = voc_file.read(file);
  std::optional<std::string> declared;
  if (const std::size_t at = bytes.find("encoding="); bytes.starts_with("<?xml") && at < bytes.find("?>")) {
    const std::string_view rest = std::string_view(bytes).substr(at + std::string_view("encoding=").size());
    const std::string name = lower(rest.substr(1, rest.find(rest[0], 1) - 1));
    if (!name.starts_with("utf") && !is_utf8(bytes)) declared = name;
  }
  std::string text;
  try {
    text = trim(TextDecoder(file, declared, std::nullopt).decode(bytes, true));
  } catch (const BadKey&) {
    throw Error(ExitCode::bad_data, file, ": declares an encoding that is not known; save it as UTF-8");
  }
  if (const std::size_t end = text.find("?>"); text.starts_with("<?xml") && end != std::string::npos) {
    text.erase(0, end + 2);
  }
  if (text.empty()) {
    throw Error(ExitCode::bad_data, file, ": is empty; for an image that shows no object, write <annotation/>");
  }
  return text;
}

/// Fills in an image's size and boxes, and gives the class of each box in `names`.
class VocReader final : public XmlReader {
 public:
  VocReader(std::string_view xml, StatedImage& image, std::vector<std::string>& names)
      : XmlReader(xml, image.annotation_file), image_(image), names_(names) {}

 private:
  void open(std::string_view name, const XmlAttributes& /*attributes*/) override {
    if (path_.empty() && lower(name) != "annotation") {
      throw Error(ExitCode::bad_data, image_.annotation_file, ": starts with <", name,
                  ">, and a Pascal VOC file with <annotation>; export the boxes as Pascal VOC, COCO or YOLO");
    }
    path_ += cat('/', lower(name));
  }

  void close(std::string_view /*name*/, const std::string& text) override {
    constexpr std::string_view in_object = "/annotation/object/";
    if (path_ == "/annotation/size/width") image_.width = read_coordinate(text).value_or(0);
    if (path_ == "/annotation/size/height") image_.height = read_coordinate(text).value_or(0);
    if (path_.starts_with(in_object)) note_field(path_.substr(in_object.size()), trim(text));
    if (path_ == "/annotation/object") finish_object();
    path_.resize(path_.rfind('/'));
  }

  void note_field(const std::string& name, std::string_view text) {
    if (name == "bndbox/xmin" && fields_.contains(name)) fail("has two <bndbox>; give each an <object> of its own");
    fields_[name] = text;
    if (name == "attributes/attribute" && fields_["attributes/attribute/name"] == "rotation") {
      fields_["rotation"] = fields_["attributes/attribute/value"];
    }
  }

  void finish_object() {
    if (fields_["name"].empty()) fail("has no <name>; give it its class");
    has_decimals_ = false;
    StatedBox box{.left = corner("xmin"), .top = corner("ymin"), .right = corner("xmax"), .bottom = corner("ymax")};
    // Equal ends are a click in the labelling tool, and no box of one pixel.
    if (!has_decimals_ && box.left < box.right && box.top < box.bottom) {
      --box.left;
      --box.top;
    }
    box.rotate(read_coordinate(fields_["rotation"]).value_or(0));
    box.is_difficult = is_among(lower(fields_["difficult"]), {"1", "1.0", "true", "yes"});
    image_.boxes.push_back(box);
    names_.push_back(fields_["name"]);
    fields_.clear();
  }

  double corner(std::string_view name) {
    const std::string& text = fields_[cat("bndbox/", name)];
    if (text.empty()) fail(cat("has no <", name, "> in a <bndbox>; give it a box, or remove it"));
    const std::optional<double> value = read_coordinate(text);
    if (!value) fail(cat("has ", in_quotes(text), " as its ", name, "; write a number of pixels"));
    has_decimals_ = has_decimals_ || text.find_first_of(".,") != std::string::npos;
    return *value;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(ExitCode::bad_data, image_.annotation_file, ": object ", names_.size() + 1, ' ', cause);
  }

  StatedImage& image_;
  std::vector<std::string>& names_;
  std::string path_;
  /// The open object's texts by their paths below it, which keeps the boxes of its parts apart from its own.
  std::map<std::string, std::string> fields_;
  bool has_decimals_ = false;
};

}  // namespace

bool looks_like_voc(const fs::path& file) {
  const std::string text = lower(first_text_of(file, 4096));
  const auto has = [&](std::string_view tag) { return text.find(tag) != std::string::npos; };
  return (has("<annotation>") || has("<annotation ") || has("<annotation\n")) && (has("<bndbox") || has("<size"));
}

StatedAnnotations read_voc(std::vector<StatedImage> images, const std::vector<std::string>& class_names) {
  std::vector<std::vector<std::string>> names(images.size());
  for_each_file(images.size(), [&](std::size_t i) {
    if (images[i].annotation_file.empty()) return;
    const std::string xml = voc_text(images[i].annotation_file);
    VocReader(xml, images[i], names[i]).read_all();
  });
  StatedAnnotations stated{.format = BoxFormat::voc, .classes = class_names};
  if (class_names.empty()) {
    std::set<std::string> found;
    for (const std::vector<std::string>& some : names) found.insert(some.begin(), some.end());
    stated.classes.assign(found.begin(), found.end());
    std::ranges::sort(stated.classes, comes_before);
  }
  for (std::size_t i = 0; i < images.size(); ++i) {
    for (std::size_t box = 0; box < names[i].size(); ++box) {
      images[i].boxes[box].label = label_among(stated.classes, names[i][box], images[i].annotation_file);
    }
  }
  stated.images = std::move(images);
  return stated;
}

}  // namespace trainctl
