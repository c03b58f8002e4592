#include "checkpoint/preprocessing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "checkpoint/stored_values.h"
#include "checkpoint/table_preprocessing.h"
#include "data/dense/boxed_images.h"
#include "io/files/json_tree.h"
#include "io/images/image.h"

namespace trainctl {

namespace {

using nlohmann::json;

/// A text's targets, as its entry `task` names them.
constexpr std::array<std::pair<TargetKind, std::string_view>, 4> token_tasks = {
    {{TargetKind::next_tokens, "next_token"},
     {TargetKind::masked_tokens, "masked_token"},
     {TargetKind::tags, "tags"},
     {TargetKind::matches, "embedding"}}};

std::string_view task_of(const TargetInfo& target) {
  for (const auto& [kind, name] : token_tasks) {
    if (kind == target.kind) return name;
  }
  return "label";
}

json target_to_json(const TargetInfo& target) {
  json object = {{"name", target.column()}, {"shape", target.shape}, {"mean", target.mean}, {"std", target.stddev}};
  if (target.transform != TargetTransform::identity) object["transform"] = name_of(target.transform);
  if (target.objective.empty() && target.notation.empty()) return object;
  object.update({{"objective", target.objective}, {"columns", target.columns}, {"notation", target.notation}});
  return object;
}

TargetInfo target_from_json(const json& preprocessing) {
  TargetInfo target{.num_classes = preprocessing.at("num_classes"), .names = preprocessing.at("class_names")};
  target.kind = target.num_classes > 0 ? TargetKind::classes : TargetKind::values;
  if (preprocessing.contains("text")) {
    const std::string task = preprocessing.at("text").at("task");
    for (const auto& [kind, name] : token_tasks) {
      if (name == task) target.kind = kind;
    }
    require(task == task_of(target));
  }
  if (preprocessing.contains("resize")) {
    target.kind =
        preprocessing.at("target").at("objective") == detection_objective ? TargetKind::boxes : TargetKind::masks;
  }
  if (!preprocessing.contains("target")) return target;
  const json& entry = preprocessing.at("target");
  entry.at("shape").get_to(target.shape);
  entry.at("mean").get_to(target.mean);
  entry.at("std").get_to(target.stddev);
  if (const std::string name = entry.at("name"); !name.empty()) target.columns = {name};
  target.transform = named<TargetTransform>(entry.value("transform", "identity"));
  if (!entry.contains("objective")) return target;
  entry.at("objective").get_to(target.objective);
  entry.at("columns").get_to(target.columns);
  entry.at("notation").get_to(target.notation);
  return target;
}

json parts_to_json(const TargetInfo& target) {
  json parts = json::array();
  for (const TargetInfo& part : target.parts) {
    parts.push_back({{"num_classes", part.num_classes}, {"class_names", part.names}, {"target", target_to_json(part)}});
  }
  return parts;
}

TargetInfo parts_from_json(const json& entries) {
  std::vector<TargetInfo> parts;
  for (const json& entry : entries) parts.push_back(target_from_json(entry));
  return named_targets(std::move(parts));
}

json sentences_to_json(const SentenceEncoding& sentences) {
  json pooling = json::array();
  for (const Pooling mode : sentences.pooling) pooling.push_back(name_of(mode));
  return {{"pooling", pooling},
          {"normalize", sentences.normalizes},
          {"include_prompt", sentences.pools_prompt},
          {"lowercase", sentences.lowercases},
          {"dot_product", sentences.compares_by_dot},
          {"prompts", sentences.prompts},
          {"default_prompt_name", sentences.default_prompt_name}};
}

SentenceEncoding sentences_from_json(const json& entry) {
  SentenceEncoding sentences{.normalizes = entry.at("normalize"),
                             .pools_prompt = entry.at("include_prompt"),
                             .lowercases = entry.at("lowercase"),
                             .compares_by_dot = entry.at("dot_product"),
                             .prompts = entry.at("prompts"),
                             .default_prompt_name = entry.at("default_prompt_name")};
  for (const json& mode : entry.at("pooling")) sentences.pooling.push_back(named<Pooling>(mode));
  require(!sentences.pooling.empty() && sentences.pooling.size() <= enum_names<Pooling>.size());
  return sentences;
}

bool is_sound(const std::vector<std::int64_t>& shape) {
  double count = 1;
  for (const std::int64_t length : shape) count *= length > 0 ? static_cast<double>(length) : 1e100;
  return count < 1e12;
}

void require_consistent_targets(const DataInfo& data) {
  for (const TargetInfo& target : data.target.each()) {
    require(is_sound(target.shape) && target.num_classes >= 0 && target.num_classes <= 100'000'000);
    const auto names = std::ssize(target.names);
    if (target.has_classes()) require(data.kind != DataKind::table || names == target.num_classes);
    if (!target.has_classes() && names > 0 && !data.resize) require(target.shape == std::vector{names});
  }
  for (const TargetInfo& part : data.target.parts) {
    require(part.columns.size() == 1 && (part.kind == TargetKind::classes || part.kind == TargetKind::values));
  }
}

void require_consistent_table(const DataInfo& data) {
  const std::vector<std::int64_t> row = {data.table->width()};
  require(data.input_shape == (data.inputs.empty() ? row : data.inputs[0].shape));
  for (const TensorInput& input : data.inputs) {
    const auto is_its_column = [&](const Feature& feature) { return feature.is_named && feature.name == input.name; };
    require(input.name == row_of_features ? input.shape == row
                                          : std::ranges::any_of(data.table->features, is_its_column));
  }
}

/// The readers of data index by these sizes.
void require_consistent(const DataInfo& data) {
  require(!data.input_shape.empty() && is_sound(data.input_shape));
  require(data.resize_size >= 0 && data.resize_size <= 1'000'000);
  require_consistent_targets(data);
  for (const auto* statistic : {&data.mean, &data.stddev}) {
    require(statistic->empty() || std::ssize(*statistic) == data.input_shape[0]);
  }
  if (data.kind == DataKind::table) require_consistent_table(data);
  if (data.resize) {
    const auto& shape = data.input_shape;
    require(shape.size() == 3 && data.target.num_classes > 0 &&
            std::ssize(data.target.names) == data.target.num_classes);
    require(data.target.kind == TargetKind::boxes || data.target.shape == std::vector{shape[1], shape[2]});
  }
  if (data.kind == DataKind::images) {
    require(data.input_shape.size() == 3 && (data.input_shape[0] == 1 || data.input_shape[0] == 3));
    require(data.inputs.empty() || data.inputs.size() == 2);
  }
  require(data.bit_depth == rounded_bit_depth || data.bit_depth == 8 || data.bit_depth == 16);
  if (data.kind == DataKind::built_in) require(data.inputs.empty());
  if (data.kind == DataKind::tensors || data.kind == DataKind::text) require(!data.inputs.empty());
  if (data.kind == DataKind::text) {
    const bool is_embedded = data.target.kind == TargetKind::matches;
    require(data.input_shape.size() == 1 && (is_embedded || data.text.columns.size() <= 2));
    require(is_embedded == data.text.sentences.has_value());
    require(data.target.kind != TargetKind::tags ||
            (!data.target.names.empty() && std::ssize(data.target.names) == data.target.num_classes));
    require(data.target.has_tokens() ? data.target.num_classes > 0 && data.target.shape == data.input_shape
                                     : !data.text.columns.empty());
  }
}

}  // namespace

std::string preprocessing_to_json(const DataInfo& data, int indent) {
  json object = {{"kind", name_of(data.kind)},
                 {"samples", data.samples},
                 {"input_shape", data.input_shape},
                 {"num_classes", data.target.num_classes},
                 {"class_names", data.target.names},
                 {"divisor", data.divisor},
                 {"mean", data.mean},
                 {"std", data.stddev}};
  if (data.kind == DataKind::text) {
    object["text"] = {
        {"task", task_of(data.target)}, {"tokenizer", data.text.tokenizer_name}, {"columns", data.text.columns}};
  }
  if (data.kind == DataKind::text && data.target.kind == TargetKind::next_tokens) {
    object["text"]["chat"] = data.text.is_chat ? json(*data.text.is_chat) : json();
    object["text"]["chat_template"] = data.text.chat_template_name;
  }
  if (data.text.sentences) object["text"]["embedding"] = sentences_to_json(*data.text.sentences);
  if (data.target.is_named()) {
    object["targets"] = parts_to_json(data.target);
  } else if (data.kind == DataKind::text || data.resize || !data.target.columns.empty()) {
    object["target"] = target_to_json(data.target);
  }
  if (!data.columns.empty()) object.update({{"columns", data.columns}, {"id", data.id}});
  if (data.table) object.update(table_to_json(*data.table));
  if (data.resize) {
    object["resize"] = name_of(*data.resize);
  } else if (data.kind == DataKind::images) {
    object["resize_size"] = data.resize_size;
    object["interpolation"] = name_of(data.interpolation);
    object["crop_mode"] = name_of(data.crop_mode);
  }
  if (data.takes_images() && data.bit_depth != rounded_bit_depth) object["bit_depth"] = data.bit_depth;
  if (data.rounds_as_transformers) object["rounds_as_transformers"] = true;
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
                .target = object.contains("targets") ? parts_from_json(object.at("targets")) : target_from_json(object),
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
                .bit_depth = object.value("bit_depth", rounded_bit_depth),
                .rounds_as_transformers = object.value("rounds_as_transformers", false)};
  if (object.contains("text")) {
    const json& entry = object.at("text");
    data.text = {.tokenizer_name = entry.at("tokenizer"), .columns = entry.at("columns")};
    // A run that says nothing of it began when no template was applied.
    const json is_chat = entry.value("chat", json(false));
    if (!is_chat.is_null()) data.text.is_chat = is_chat.get<bool>();
    data.text.chat_template_name = entry.value("chat_template", "");
    if (entry.contains("embedding")) data.text.sentences = sentences_from_json(entry.at("embedding"));
  }
  if (object.contains("resize")) data.resize = named<ImageResize>(object.at("resize"));
  if (object.contains("background")) data.background = object.at("background").get<std::int64_t>();
  data.table = std::make_shared<TableInfo>(table_from_json(object));
  for (const json& input : object.value("inputs", json::array())) {
    data.inputs.push_back({input.at("name"), input.at("shape"), input.at("is_integer"), input.at("vocabulary")});
  }
  require_consistent(data);
  return data;
}

}  // namespace trainctl
