#include "checkpoint/preprocessing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "checkpoint/stored_values.h"
#include "checkpoint/table_preprocessing.h"
#include "io/files/json_tree.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

using nlohmann::json;

/// The readers of data index by these sizes.
void require_consistent(const DataInfo& data) {
  const auto is_sound = [](const std::vector<std::int64_t>& shape) {
    double count = 1;
    for (const std::int64_t length : shape) count *= length > 0 ? static_cast<double>(length) : 1e100;
    return count < 1e12;
  };
  require(!data.input_shape.empty() && is_sound(data.input_shape) && is_sound(data.target_shape));
  require(data.num_classes >= 0 && data.num_classes <= 100'000'000 && data.resize_size >= 0 &&
          data.resize_size <= 1'000'000);
  for (const auto* statistic : {&data.mean, &data.stddev}) {
    require(statistic->empty() || std::ssize(*statistic) == data.input_shape[0]);
  }
  if (data.kind == DataKind::table) {
    std::int64_t width = 0;
    for (const Feature& feature : data.table->features) width += feature.width();
    require(data.input_shape == std::vector{width} && std::ssize(data.class_names) == data.num_classes);
  }
  if (data.kind == DataKind::images) {
    require(data.input_shape.size() == 3 && (data.input_shape[0] == 1 || data.input_shape[0] == 3));
  }
  require(data.bit_depth == rounded_bit_depth || data.bit_depth == 8 || data.bit_depth == 16);
  require(data.inputs.empty() == (data.kind != DataKind::tensors && data.kind != DataKind::text));
  if (data.kind == DataKind::text) {
    require(data.input_shape.size() == 1 && data.text.columns.size() <= 2);
    require(data.has_token_targets() ? data.has_classes() && data.target_shape == data.input_shape
                                     : !data.text.columns.empty());
  }
}

}  // namespace

std::string preprocessing_to_json(const DataInfo& data, int indent) {
  json object = {{"kind", name_of(data.kind)},
                 {"samples", data.samples},
                 {"input_shape", data.input_shape},
                 {"num_classes", data.num_classes},
                 {"class_names", data.class_names},
                 {"divisor", data.divisor},
                 {"mean", data.mean},
                 {"std", data.stddev}};
  if (data.kind == DataKind::text) {
    object["text"] = {
        {"task", name_of(data.text.task)}, {"tokenizer", data.text.tokenizer_name}, {"columns", data.text.columns}};
  }
  if (data.kind != DataKind::built_in && data.kind != DataKind::images) {
    object["target"] = {
        {"name", data.target}, {"shape", data.target_shape}, {"mean", data.target_mean}, {"std", data.target_stddev}};
  }
  if (!data.columns.empty()) object.update({{"columns", data.columns}, {"id", data.id}});
  if (data.table) object.update(table_to_json(*data.table));
  if (data.kind == DataKind::images) {
    object["resize_size"] = data.resize_size;
    object["interpolation"] = name_of(data.interpolation);
    object["crop_mode"] = name_of(data.crop_mode);
  }
  if (data.takes_images() && data.bit_depth != rounded_bit_depth) object["bit_depth"] = data.bit_depth;
  if (data.background) object["background"] = *data.background;
  for (const auto& [name, shape, is_integer, vocabulary] : data.inputs) {
    object["inputs"].push_back(
        {{"name", name}, {"shape", shape}, {"is_integer", is_integer}, {"vocabulary", vocabulary}});
  }
  return object.dump(indent, ' ', false, json::error_handler_t::replace);
}

DataInfo preprocessing_from_json(const std::string& text) {
  const json object = json::parse(standard_json(text));
  DataInfo data{.input_shape = object.at("input_shape"),
                .num_classes = object.at("num_classes"),
                .class_names = object.at("class_names"),
                .divisor = object.at("divisor"),
                .mean = object.at("mean"),
                .stddev = object.at("std"),
                .kind = named<DataKind>(object.value("kind", "built_in")),
                .samples = object.value("samples", std::int64_t{0}),
                .columns = object.value("columns", std::vector<std::string>()),
                .id = object.value("id", ""),
                .resize_size = object.value("resize_size", std::int64_t{0}),
                .interpolation = named<Interpolation>(object.value("interpolation", "bilinear")),
                .crop_mode = named<CropMode>(object.value("crop_mode", "center")),
                .bit_depth = object.value("bit_depth", rounded_bit_depth)};
  if (object.contains("target")) {
    const json& target = object.at("target");
    target.at("name").get_to(data.target);
    target.at("shape").get_to(data.target_shape);
    target.at("mean").get_to(data.target_mean);
    target.at("std").get_to(data.target_stddev);
  }
  if (object.contains("text")) {
    const json& entry = object.at("text");
    data.text = {.task = named<TextTask>(entry.at("task")),
                 .tokenizer_name = entry.at("tokenizer"),
                 .columns = entry.at("columns")};
  }
  if (object.contains("background")) data.background = object.at("background").get<std::int64_t>();
  data.table = std::make_shared<TableInfo>(table_from_json(object));
  for (const json& input : object.value("inputs", json::array())) {
    data.inputs.push_back({input.at("name"), input.at("shape"), input.at("is_integer"), input.at("vocabulary")});
  }
  require_consistent(data);
  return data;
}

}  // namespace trainctl
