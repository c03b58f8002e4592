#include "base/error.h"
#include "base/json_text.h"
#include "io/tabular/name_index.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {

namespace {

constexpr std::string_view coco_start = R"({"info": {"description": "Predicted by trainctl"},)";

/// The annotations are written as they come, and the images after them.
class CocoWriter final : public PredictionWriter {
 public:
  explicit CocoWriter(ByteSink& sink) : sink_(sink) {}

  void take_ids(const CocoIds& ids) override {
    ids_ = ids;
    std::vector<std::string> names;
    std::vector<std::string> entries;
    for (const auto& [name, id] : ids.categories) {
      names.push_back(name);
      entries.push_back(cat(R"({"id": )", id, R"(, "name": )", json_line(name), '}'));
    }
    categories_ = NameIndex(names);
    sink_.write(cat(coco_start, "\n\"categories\": [", join(entries, ", "), "],\n\"annotations\": ["));
  }

  /// The columns are the file, its width and height, and boxes of class, score, left, top, right and bottom.
  void write(const PredictedColumns& columns) override {
    if (ids_.categories.empty()) {
      throw Error(ExitCode::bad_recipe,
                  "-o: predictions are not written as .json, but for boxes in COCO's format, which this model does not "
                  "give; name a .csv, .jsonl or .parquet file");
    }
    const auto& files = std::get<PredictedColumn::Texts>(columns[0].entries);
    const auto& boxes = std::get<PredictedColumn::Items>(columns[3].entries);
    std::size_t box = 0;
    for (std::size_t image = 0; image < files.size(); ++image) {
      const auto known = ids_.images.find(files[image]);
      const std::int64_t id = known != ids_.images.end() ? known->second : std::ssize(images_) + 1;
      const auto side = [&](std::size_t column) {
        return std::get<PredictedColumn::Integers>(columns[column].entries)[image];
      };
      images_.push_back(cat(R"({"id": )", id, R"(, "file_name": )", json_line(files[image]), R"(, "width": )", side(1),
                            R"(, "height": )", side(2), '}'));
      std::string lines;
      for (const std::size_t end = box + boxes.counts[image]; box < end; ++box) {
        lines += annotation(boxes.fields, box, id);
      }
      sink_.write(lines);
    }
  }

  void finish() override { sink_.write(cat("],\n\"images\": [\n", join(images_, ",\n"), "]}\n")); }

 private:
  std::string annotation(const PredictedColumns& fields, std::size_t box, std::int64_t image) {
    const auto number = [&](std::size_t field) {
      return std::get<PredictedColumn::Numbers>(fields[field].entries)[box];
    };
    const std::string& name = std::get<PredictedColumn::Labels>(fields[0].entries)[box].value();
    const double width = number(4) - number(2);
    const double height = number(5) - number(3);
    ++annotations_;
    return cat(annotations_ > 1 ? ",\n" : "\n", R"({"id": )", annotations_, R"(, "image_id": )", image,
               R"(, "category_id": )", ids_.categories[categories_.find(name).value()].second, R"(, "bbox": [)",
               fixed(number(2), 3), ", ", fixed(number(3), 3), ", ", fixed(width, 3), ", ", fixed(height, 3),
               R"(], "area": )", fixed(width * height, 3), R"(, "iscrowd": 0, "score": )", significant(number(1), 9),
               '}');
  }

  ByteSink& sink_;
  CocoIds ids_;
  NameIndex categories_;
  std::vector<std::string> images_;
  std::int64_t annotations_ = 0;
};

}  // namespace

std::unique_ptr<PredictionWriter> coco_writer(ByteSink& sink) { return std::make_unique<CocoWriter>(sink); }

bool is_own_coco(std::string_view start) { return start.starts_with(coco_start); }

}  // namespace trainctl
