#include "data/dense/box_folder.h"

#include "base/log.h"
#include "data/dense/boxed_images.h"
#include "data/dense/random_views.h"
#include "data/image/image_files.h"
#include "io/tabular/name_index.h"

namespace trainctl {

namespace {

void report_boxes(const fs::path& root, const BoxAnnotations& read) {
  std::vector<std::int64_t> counts(read.classes.size());
  std::int64_t empty = 0;
  for (const AnnotatedImage& image : read.images) {
    empty += image.boxes.empty() ? 1 : 0;
    for (const AnnotatedBox& box : image.boxes) ++counts.at(static_cast<std::size_t>(box.label));
  }
  std::vector<std::string> classes = read.classes;
  for (std::size_t label = 0; label < classes.size(); ++label) {
    classes[label] += cat(" (", with_commas(counts[label]), ')');
  }
  log::info(root, ": detection of ", few_of(classes, 8), " in ", counted(std::ssize(read.images), "image"),
            empty > 0 ? cat(", ", with_commas(empty), " of them without boxes") : "");
}

/// For a list such as ImageSets/Main/test.txt, the folder that it belongs to with that `list`. Any other path as it is.
BoxSource source_for_path(const fs::path& path) {
  if (lower(path.extension().native()) != ".txt") return {.path = path};
  const fs::path list = fs::absolute(path).lexically_normal();
  const fs::path above = list.parent_path().parent_path();
  return {.path = lower(above.filename().native()) == "imagesets" ? above.parent_path() : list.parent_path(),
          .list = list};
}

}  // namespace

void BoxFolder::describe(Fields& f) {
  f.required("path", path, "The data's folder, a COCO JSON file, a YOLO data.yaml, or a list of images.");
  f("annotations", annotations,
    "The JSON file, or the folder of XML or text files, from `path`. Default: the only one.");
  f("format", format, "Default: that of the files.");
  f("class_names", class_names, "The classes in order. They name YOLO's numbers. Default: the annotations' own.");
  f("unlabelled", unlabelled,
    "Whether an image without an XML or text file shows no object, or is left out. Default: skip for VOC, and "
    "background for YOLO if they are at most a tenth of the images.",
    {.since = 2});
  DenseData::describe(f);
}

void BoxFolder::resolve(Checker& check) {
  DenseData::resolve(check);
  if (resize == ImageResize::tiles) {
    check.fail("resize", "a detector takes no tiles; write fit, and raise image_size for small objects");
  }
}

BoxSource BoxFolder::source(const Opening& opening) const {
  BoxSource own = source_for_path(located(opening));
  own.annotations = annotations;
  own.images = images;
  if (list) own.list = list;
  own.format = format;
  own.class_names = class_names;
  own.drawn_on = drawn_on;
  own.unlabelled = unlabelled;
  return own;
}

DatasetPtr BoxFolder::open(const Opening& opening) const {
  DataInfo info = preprocessing(opening);
  if (info.resize == ImageResize::tiles) info.resize = ImageResize::fit;
  BoxAnnotations read = read_box_annotations(source(opening));
  const bool is_new = info.target.kind != TargetKind::boxes;
  for (const std::string& name : class_names) {
    if (is_new || NameIndex(info.target.names).find(name)) continue;
    throw BadKey("class_names", in_quotes(name), " is none of the model's classes (", few_of(info.target.names),
                 "); correct it", new_head_advice);
  }
  report_boxes(located(opening), read);
  TargetInfo target = box_targets(read, is_new ? nullptr : &info.target);
  const std::shared_ptr<const ImageFiles> files = open_image_files(files_of(read.images), info, opening);
  const auto draw_view = [settings = augmentation](const AnnotatedImage& image, const DataInfo& own, RandomKey random) {
    return augmented_view(image.width, image.height, {}, own, settings, random);
  };
  return boxed_images(std::move(read.images), files, std::move(target),
                      {.draw_view = draw_view, .jitter = augmentation.jitter});
}

BoxSource box_source_at(const fs::path& path) {
  BoxSource source = source_for_path(path);
  source.drawn_on = DrawnOn::upright;
  source.unlabelled = Unlabelled::background;
  source.may_join_splits = true;
  return source;
}

}  // namespace trainctl
