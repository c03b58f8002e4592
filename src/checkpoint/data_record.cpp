#include "checkpoint/data_record.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "io/files/json_tree.h"

namespace trainctl {
namespace {

using nlohmann::json;

constexpr const char* keys_tensor = "data.samples";
constexpr const char* sides_tensor = "data.sides";
constexpr const char* groups_tensor = "data.groups";
static_assert(sizeof(SampleKey) == 3 * sizeof(std::int64_t));

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
std::vector<T> values_of(const Checkpoint& checkpoint, const std::string& name) {
  const auto tensor = checkpoint.tensors.find(name);
  if (tensor == checkpoint.tensors.end()) return {};
  std::vector<T> values(tensor->second.bytes.size() / sizeof(T));
  tensor->second.bytes.read(0, {reinterpret_cast<char*>(values.data()), values.size() * sizeof(T)});
  return values;
}

bool is_valid(const DataRecord& record) {
  const auto is_positive = [](std::int64_t count) { return count > 0; };
  return record.own_keys >= 0 && record.tail_of >= 0 && record.split.fraction >= 0 && record.split.fraction < 1 &&
         (record.positive_class.value_or(0) == 0 || record.positive_class == 1) &&
         std::ranges::all_of(record.passage_lines, is_positive) &&
         std::ranges::all_of(record.streams, [](const TrainedStream& stream) { return stream.trained >= 0; });
}

}  // namespace

std::string data_record_to_json(const DataRecord& record) {
  const SplitSettings& split = record.split;
  json streams = json::array();
  for (const auto& [kind, fingerprint, trained] : record.streams) {
    streams.push_back({{"kind", kind}, {"fingerprint", fingerprint}, {"trained", trained}});
  }
  const json split_fields = {{"fraction", split.fraction}, {"folds", split.folds}, {"fold", split.fold},
                             {"group", split.group},       {"time", split.time},   {"seed", record.split_seed},
                             {"tail_of", record.tail_of}};
  const json fields = {{"fingerprint", record.fingerprint},
                       {"evaluation", record.evaluation},
                       {"split", split_fields},
                       {"own_samples", record.own_keys},
                       {"passage_lines", record.passage_lines},
                       {"streams", streams},
                       {"positive_class", record.positive_class ? json(*record.positive_class) : json()}};
  return fields.dump(-1, ' ', false, json::error_handler_t::replace);
}

DataRecord data_record_from_json(const std::string& text) {
  const json fields = json::parse(standard_json(text));
  const json& split = fields.at("split");
  DataRecord record{.fingerprint = fields.at("fingerprint"),
                    .evaluation = fields.at("evaluation"),
                    .split = {.fraction = split.at("fraction"),
                              .folds = split.at("folds"),
                              .fold = split.at("fold"),
                              .group = split.at("group"),
                              .time = split.at("time")},
                    .split_seed = split.at("seed"),
                    .tail_of = split.at("tail_of"),
                    .own_keys = fields.at("own_samples")};
  fields.at("passage_lines").get_to(record.passage_lines);
  for (const json& stream : fields.at("streams")) {
    record.streams.push_back({stream.at("kind"), stream.at("fingerprint"), stream.at("trained")});
  }
  if (const json& label = fields.at("positive_class"); !label.is_null()) {
    record.positive_class = label.get<std::int64_t>();
  }
  if (!is_valid(record)) throw std::out_of_range("a bad record of the data");
  return record;
}

void store_history(const SampleHistory& history, Checkpoint& checkpoint) {
  if (!history.keys.empty()) {
    checkpoint.tensors[keys_tensor] = {"I64", {std::ssize(history.keys), 3}, bytes_of(history.keys)};
    checkpoint.tensors[sides_tensor] = {"U8", {std::ssize(history.sides)}, bytes_of(history.sides)};
  }
  if (!history.trained_groups.empty()) {
    checkpoint.tensors[groups_tensor] = {"I64", {std::ssize(history.trained_groups)}, bytes_of(history.trained_groups)};
  }
}

Provenance stored_provenance(const Checkpoint& checkpoint, const std::string& name) {
  Provenance stored{checkpoint.data_record.value(),
                    {values_of<SampleKey>(checkpoint, keys_tensor), values_of<Side>(checkpoint, sides_tensor),
                     values_of<std::uint64_t>(checkpoint, groups_tensor)}};
  const SampleHistory& history = stored.history;
  if (history.keys.size() != history.sides.size() || stored.record.own_keys > std::ssize(history.keys) ||
      std::ranges::any_of(history.sides, [](Side side) { return side > Side::trained; })) {
    throw Error(ExitCode::bad_data, name, ": its list of samples is damaged; use another checkpoint");
  }
  return stored;
}

}  // namespace trainctl
