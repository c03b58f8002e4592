#include "data/annotations/box_annotations.h"

#include <cmath>
#include <fstream>

#include "io/images/mask.h"
#include "support/support.h"

namespace trainctl::test {

namespace {

using Names = std::vector<std::string>;

/// The box from (10, 5) to (30, 15) in an image of 40 by 20, in each format.
const std::string yolo_line = "1 0.5 0.5 0.5 0.5\n";
const std::string voc_corners = "<bndbox><xmin>11</xmin><ymin>6</ymin><xmax>30</xmax><ymax>15</ymax></bndbox>";
const std::string coco_bbox = R"("bbox": [10, 5, 20, 10])";

std::string voc(const std::string& object = "<name>dog</name>" + voc_corners, int width = 40, int height = 20) {
  return cat("<annotation><size><width>", width, "</width><height>", height, "</height></size>",
             object.empty() ? "" : cat("<object>", object, "</object>"), "</annotation>");
}

std::string coco(const std::string& file, const std::string& fields = coco_bbox) {
  return cat(R"({"images": [{"id": 9, "width": 40, "height": 20, "file_name": )", in_quotes(file), "}],",
             R"("annotations": [{"image_id": 9, "category_id": 7, )", fields, "}],",
             R"("categories": [{"id": 7, "name": "dog"}, {"id": 2, "name": "cat"}]})");
}

/// The classes, and then each image with its boxes.
std::string summary_of(const BoxAnnotations& annotations, const fs::path& root) {
  std::string text = join(annotations.classes, ",");
  for (const AnnotatedImage& image : annotations.images) {
    text += cat(" | ", fs::path(image.file).lexically_relative(root));
    for (const auto& [box, label, is_crowd, is_difficult] : image.boxes) {
      text += cat(' ', label, ':', box.left, ',', box.top, ',', box.right, ',', box.bottom, is_crowd ? " crowd" : "",
                  is_difficult ? " difficult" : "");
    }
  }
  return text;
}

struct BoxFolder : TempFolder {
  void write(const std::string& name, const std::string& text) const {
    make_folder((path() / name).parent_path());
    std::ofstream(path() / name, std::ios::binary) << text;
  }

  /// Of 40 by 20 pixels as stored. Readers go by the bytes, whatever the name.
  void add_images(const Names& names, char orientation = 1) const {
    using namespace std::string_literals;
    std::string png = encode_mask_png({.width = 40, .height = 20, .values = std::vector<std::uint32_t>(800)});
    const std::string exif = "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0\0\0\0\0"s;
    png.insert(png.size() - 12, "\0\0\0\x1a"s + "eXIf" + exif + "\0\0\0\0"s);
    for (const std::string& name : names) write(name, png);
  }

  BoxAnnotations annotations(BoxSource source = {}) const {
    source.path = path() / source.path;
    return read_box_annotations(source);
  }
  std::string read(const BoxSource& source = {}) const { return summary_of(annotations(source), path()); }

  /// Each split that `init` would take, on a line.
  std::string layout() const {
    const std::optional<BoxLayout> found = find_box_layout(path());
    if (!found) return "none";
    std::string text = read(found->training);
    if (found->validation) text += "\nval " + read(*found->validation);
    if (found->test) text += "\ntest " + read(*found->test);
    return text;
  }
};

}  // namespace

TEST_CASE("COCO's own layout gives its instances, and its folder alone names the choices") {
  const BoxFolder data;
  data.add_images({"train2017/a.jpg", "val2017/a.jpg", "test2017/a.jpg"});
  for (const std::string split : {"train2017", "val2017"}) {
    data.write(cat("annotations/instances_", split, ".json"), coco("a.jpg"));
    data.write(cat("annotations/person_keypoints_", split, ".json"), coco("a.jpg"));
    data.write(cat("annotations/captions_", split, ".json"), R"({"images": [{}], "annotations": [{"image_id": 9}]})");
  }
  CHECK(data.layout() == "cat,dog | train2017/a.jpg 1:10,5,30,15\nval cat,dog | val2017/a.jpg 1:10,5,30,15");
  CHECK(data.read({.images = "val2017"}) == "cat,dog | val2017/a.jpg 1:10,5,30,15");
  const BoxAnnotations read = data.annotations({"annotations/instances_val2017.json"});
  CHECK(read.category_ids == std::vector<std::int64_t>{2, 7});
  CHECK(read.images.at(0).id == 9);
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("{annotations: annotations/instances_train2017.json}, {annot"));
}

TEST_CASE("Roboflow's project is no class, and images without annotations count") {
  const BoxFolder data;
  for (const std::string split : {"train", "valid", "test"}) {
    data.add_images({split + "/a.jpg", split + "/b.jpg", split + "/unlisted.jpg"});
    data.write(split + "/_annotations.coco.json", R"({
      "categories": [{"id": 0, "name": "dog", "supercategory": "none"}, {"id": 1, "name": "dog", "supercategory": "dog"}],
      "images": [{"id": 0, "file_name": "b.jpg"}, {"id": 1, "file_name": "a.jpg"}],
      "annotations": [{"image_id": 0, "category_id": 1, "bbox": [10, 5, "20.5", 10], "iscrowd": 1}]})");
  }
  CHECK(
      data.layout() ==
      "dog | train/a.jpg | train/b.jpg 0:10,5,30.5,15 crowd\nval dog | valid/a.jpg | valid/b.jpg 0:10,5,30.5,15 crowd\n"
      "test dog | test/a.jpg | test/b.jpg 0:10,5,30.5,15 crowd");
  data.write("one.txt", "b\n");
  CHECK(data.read({.annotations = "test/_annotations.coco.json", .list = "one.txt"}) ==
        "dog | test/b.jpg 0:10,5,30.5,15 crowd");
}

TEST_CASE("COCO files of Label Studio and CVAT find their images") {
  const BoxFolder studio;
  studio.add_images({"images/a.jpg"});
  studio.write("result.json", "\xef\xbb\xbf" + coco(R"(..\..\media\upload\4\a.jpg)"));
  CHECK(studio.layout() == "cat,dog | images/a.jpg 1:10,5,30,15");
  studio.write("result.json", coco("a.jpg", R"("segmentation": [[10, 5, 30, 7], [12, 15]], "bbox": [])"));
  CHECK(studio.read({.class_names = {"dog", "eel"}}) == "dog,eel | images/a.jpg 0:10,5,30,15");

  const BoxFolder cvat;
  cvat.add_images({"images/default/a.jpg"});
  cvat.write("annotations/instances_default.json", coco("a.jpg", coco_bbox + R"(, "attributes": {"rotation": 90})"));
  const BoundingBox turned = cvat.annotations().images.at(0).boxes.at(0).box;
  CHECK_THAT(intersection_over_union(turned, {15, 0, 25, 20}), WithinAbs(1, 1e-6));
}

TEST_CASE("faults in a COCO file are named") {
  const BoxFolder data;
  data.add_images({"a.jpg"});
  const std::string good = coco("a.jpg");
  const std::vector<std::pair<std::string, std::string>> faults = {
      {coco("b.jpg"), "holds its images, such as \"b.jpg\""},
      {coco("a.jpg", R"("bbox": [0.25, 0.25, 0.5, 0.5])"), "are normalised"},
      {coco("a.jpg", R"("bbox": [25, 10, 38, 19])"), "lies far outside"},
      {coco("a.jpg", R"("bbox": [1, 2, 3])"), "annotations[0] has no bbox"},
      {coco("a.jpg", R"("bbox": [1, 2, 0, 4])"), "have no area"},
      {replace_all(good, R"("image_id": 9)", R"("image_id": 8)"), "which no image has"},
      {replace_all(good, R"("category_id": 7)", R"("category_id": 0)"), "which no category has"},
      {replace_all(good, R"("width": 40)", R"("width": 80)"), "describes an image of 80 by 20"},
      {good.substr(0, 150), "is damaged"},
      {good + good, "is damaged"},
      {"[]", "is not COCO's JSON"}};
  for (const auto& [text, message] : faults) {
    data.write("boxes.json", text);
    CHECK_THROWS_WITH(data.read({"boxes.json"}), ContainsSubstring(message) && ContainsSubstring("boxes.json"));
  }
}

TEST_CASE("VOC's lists give its splits, and parts are no boxes") {
  const BoxFolder data;
  data.add_images({"JPEGImages/a.jpg", "JPEGImages/b.jpg", "JPEGImages/c.jpg", "SegmentationClass/a.png"});
  const std::string head = "<part><name>head</name>" + replace_all(voc_corners, "30", "12") + "</part>";
  data.write("Annotations/a.xml", voc("<name>10</name><difficult>1</difficult>" + voc_corners + head));
  data.write("Annotations/b.xml", voc("<name>9</name>" + voc_corners));
  data.write("Annotations/c.xml", voc(""));
  data.write("ImageSets/Main/train.txt", "c\r\na\r\n");
  data.write("ImageSets/Main/val.txt", "b");
  data.write("ImageSets/Main/trainval.txt", "a\nb\n");
  data.write("ImageSets/Main/dog_train.txt", "a -1\n");
  CHECK(data.layout() ==
        "10 | JPEGImages/a.jpg 0:10,5,30,15 difficult | JPEGImages/c.jpg\nval 9 | JPEGImages/b.jpg 0:10,5,30,15");
  CHECK(data.annotations({.list = "ImageSets/Main/trainval.txt"}).classes == Names{"9", "10"});
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("{list: ImageSets/Main/train.txt}"));
  CHECK_THROWS_WITH(data.read({"Annotations"}), ContainsSubstring("holds several sets"));
  data.write("wrong.txt", "a\nz\n");
  CHECK_THROWS_WITH(data.read({.list = "wrong.txt"}), ContainsSubstring("wrong.txt:2: \"z\" names none"));
}

TEST_CASE("an image without an XML file is left out, and an XML file without its image is an error") {
  const BoxFolder data;
  data.add_images({"a.JPG", "unlabelled.jpg"});
  data.write("a.xml", "\n<?xml version='1.0' encoding='utf-16'?>" + voc("<name>caf\xe9</name>" + voc_corners, 0, 0));
  CHECK(data.layout() == "café | a.JPG 0:10,5,30,15");
  CHECK_THROWS_AS(data.read({.class_names = {"dog"}}), BadKey);
  data.write("gone.xml", voc());
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("gone.xml: has no image"));
}

TEST_CASE("VOC's decimals are pixel edges, boxes are clipped, and those without area are left out") {
  const BoxFolder data;
  data.add_images({"a.jpg", "b.jpg"});
  const auto object = [](const std::string& left, const std::string& right) {
    return voc("<name>dog</name>" + replace_all(replace_all(voc_corners, "11", left), "30", right));
  };
  data.write("a.xml", object("10.5", "43.0"));
  data.write("b.xml", object("20", "20"));
  CHECK(data.read() == "dog | a.jpg 0:10.5,6,40,15 | b.jpg");
  data.write("b.xml", object("20", "90"));
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("b.xml: a box from (19, 5) to (90, 15) lies far outside"));
}

TEST_CASE("the stated size tells whether boxes need the EXIF turn") {
  // The stored box from (0, 0) to (4, 2), as Pillow's exif_transpose moves it.
  const std::string object = "<name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>2</ymax></bndbox>";
  const Names turned = {"0,0,2,4", "18,0,20,4", "18,36,20,40", "0,36,2,40"};
  const BoxFolder data;
  for (char orientation = 5; orientation <= 8; ++orientation) {
    data.add_images({"a.png"}, orientation);
    data.write("a.xml", voc(object, 40, 20));
    CHECK(data.read() == "a | a.png 0:" + turned[orientation - 5]);
    data.write("a.xml", voc(object, 20, 40));
    CHECK(data.read() == "a | a.png 0:0,0,4,2");
    CHECK(data.annotations().images.at(0).width == 20);
  }
  data.add_images({"a.png"});
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("describes an image of 20 by 40"));
}

TEST_CASE("Ultralytics' data.yaml gives its splits and names, wherever it was written") {
  const BoxFolder data;
  data.add_images({"images/train/a.jpg", "images/train/b.jpg", "images/val/b.jpg", "images/test/c.jpg"});
  data.write("labels/train/a.txt", yolo_line);
  data.write("labels/train/b.txt", "");
  data.write("labels/val/b.txt", "0 0.25 0.25 0.75 0.5 0.5 0.75\r\n");
  const std::string expected =
      "cat,dog | images/train/a.jpg 1:10,5,30,15 | images/train/b.jpg\nval cat,dog | images/val/b.jpg 0:10,5,30,15";
  data.write("train.txt", "./images/train/a.jpg\nC:\\old\\images\\train\\b.jpg\n");
  data.write("val.txt", "data/images/val/b.jpg\n");
  for (const std::string settings :
       {"path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest: images/test\nnames: {1: dog, 0: cat}",
        "train: /content/pets/images/train\nval: C:\\pets\\images\\val\nnc: 2\nnames: [cat, dog]",
        "path: .\ntrain: [train.txt]\nval: val.txt\ntest:\nnames: [cat, dog]"}) {
    data.write("data.yaml", settings);
    CHECK(data.layout() == expected);
    CHECK_THROWS_WITH(data.read(), ContainsSubstring("holds several sets"));
    CHECK(data.read({"images/val"}) == "cat,dog | images/val/b.jpg 0:10,5,30,15");
  }
  data.write("data.yaml", "train: images/train\nval: images/train\nkpt_shape: [2, 2]\nnames: [cat, dog]");
  data.write("labels/train/a.txt", "1 0.5 0.5 0.5 0.5 0 0 1 1");
  CHECK(data.layout() == expected.substr(0, expected.find('\n')));
}

TEST_CASE("Roboflow's, Darknet's and labelImg's YOLO layouts are read") {
  const BoxFolder roboflow;
  const BoxFolder darknet;
  for (const std::string split : {"train", "valid"}) {
    roboflow.add_images({split + "/images/a_jpg.rf.1f.jpg"});
    roboflow.write(split + "/labels/a_jpg.rf.1f.txt", yolo_line);
    darknet.add_images({cat("obj_", split, "_data/a.jpg")});
    darknet.write(cat("obj_", split, "_data/a.txt"), yolo_line);
    darknet.write(split + ".txt", cat("data/obj_", split, "_data/a.jpg\n"));
  }
  roboflow.write("data.yaml", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['c', 'd']");
  CHECK(roboflow.layout() ==
        "c,d | train/images/a_jpg.rf.1f.jpg 1:10,5,30,15\nval c,d | valid/images/a_jpg.rf.1f.jpg 1:10,5,30,15");
  CHECK(roboflow.read({"valid"}) == "c,d | valid/images/a_jpg.rf.1f.jpg 1:10,5,30,15");
  darknet.write("obj.names", "c\nd\n");
  const std::string expected = "c,d | obj_train_data/a.jpg 1:10,5,30,15\nval c,d | obj_valid_data/a.jpg 1:10,5,30,15";
  CHECK(darknet.layout() == expected);
  darknet.write("obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\n");
  CHECK(darknet.layout() == expected);

  const BoxFolder beside;
  beside.add_images({"a.jpg"});
  beside.write("a.txt", yolo_line);
  beside.write("README.txt", "Pets\n");
  CHECK_FALSE(beside.annotations().has_named_classes);
  CHECK(beside.layout() == "0,1 | a.jpg 1:10,5,30,15");
  beside.write("classes.txt",
               "\xef\xbb\xbf"
               "big cat\r\ndog\r\n\r\n");
  CHECK(beside.layout() == "big cat,dog | a.jpg 1:10,5,30,15");
}

TEST_CASE("faults in YOLO's files are named") {
  const BoxFolder data;
  data.add_images({"images/a.jpg"});
  data.write("classes.txt", "cat\ndog\n");
  const std::vector<std::pair<std::string, std::string>> faults = {{"1 20 10 20 10", "a.txt:2: has the value 20"},
                                                                   {"2 0.5 0.5 0.1 0.1", "a.txt:2: has the class 2"},
                                                                   {"dog 0.5 0.5 0.1 0.1", "a.txt:2: is no YOLO box"},
                                                                   {"1 0.5 0.5 nan 0.1", "a.txt:2: is no YOLO box"},
                                                                   {"1 0.9 0.9 0.9 0.9", "a.txt: a box from"}};
  for (const auto& [line, message] : faults) {
    data.write("labels/a.txt", yolo_line + line);
    CHECK_THROWS_WITH(data.read(), ContainsSubstring(message));
  }
  data.write("labels/a.txt", yolo_line);
  data.add_images({"images/b.jpg", "images/c.jpg"});
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("has no .txt file for 2 of 3 images"));
  data.write("labels/b.txt", "");
  data.write("labels/c.txt", "");
  CHECK(data.annotations().images.size() == 3);
  data.write("images/c.jpg", "not an image");
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("c.jpg: cannot be read as an image"));
  data.write("labels/gone.txt", yolo_line);
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("gone.txt: has no image"));
}

TEST_CASE("splits that share a folder of images or of annotations stay apart") {
  const BoxFolder by_images;
  by_images.add_images({"images/train/a.jpg", "images/val/b.jpg"});
  by_images.write("annotations/a.xml", voc());
  by_images.write("annotations/b.xml", voc());
  CHECK(by_images.layout() == "dog | images/train/a.jpg 0:10,5,30,15\nval dog | images/val/b.jpg 0:10,5,30,15");
  CHECK_THROWS_WITH(by_images.read({.images = "images"}), ContainsSubstring("holds several splits"));

  const BoxFolder by_labels;
  by_labels.add_images({"images/a.jpg", "images/b.jpg"});
  by_labels.write("labels/train/a.txt", yolo_line);
  by_labels.write("labels/val/b.txt", yolo_line);
  CHECK(by_labels.layout() == "0,1 | images/a.jpg 1:10,5,30,15\nval 0,1 | images/b.jpg 1:10,5,30,15");
  CHECK_THROWS_WITH(by_labels.read({.annotations = "labels"}), ContainsSubstring("{annotations: labels/val}"));
}

TEST_CASE("a folder in two formats needs the format to be named") {
  const BoxFolder data;
  data.add_images({"a.jpg"});
  data.write("a.xml", voc());
  data.write("a.txt", yolo_line);
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("{format: voc}, {format: yolo}"));
  CHECK(data.read({.format = BoxFormat::yolo}) == "0,1 | a.jpg 1:10,5,30,15");
  CHECK(data.layout() == "dog | a.jpg 0:10,5,30,15");
}

TEST_CASE("class folders, masks, tables and text are no layout of boxes") {
  const BoxFolder data;
  data.add_images({"train/cat/a.jpg", "images/a.jpg", "labels/a.png", "plot.png"});
  data.write("train/cat/a.txt", "A cat.\n");
  data.write("tables/numbers.txt", "1 2 3 4 5\n");
  data.write("numbers.txt", "1 0.2 0.3 0.4 0.5\n");
  data.write("labels.json", R"({"images": [{"id": 1}], "annotations": [{"image_id": 1, "category_id": 1}]})");
  data.write("run.yaml", "train_dataset: {table: {path: numbers.txt}}\n");
  CHECK(data.layout() == "none");
  CHECK_FALSE(find_box_layout(data / "numbers.txt"));
  CHECK_FALSE(find_box_layout(data / "absent"));
  CHECK_THROWS_WITH(data.read(), ContainsSubstring("holds no COCO JSON file"));
}

}  // namespace trainctl::test
