#include "checkpoint/table_preprocessing.h"

#include <nlohmann/json.hpp>

#include "checkpoint/stored_values.h"

namespace trainctl {
namespace {

using nlohmann::json;

json encode(const Feature& feature) {
  json object = {{"name", feature.name}, {"type", name_of(feature.type)}};
  if (feature.type == ColumnType::category) {
    object["categories"] = feature.categories;
  } else {
    object.update({{"mean", feature.mean}, {"std", feature.stddev}, {"flags_blanks", feature.flags_blanks}});
  }
  if (!feature.notation.empty()) object["notation"] = feature.notation;
  return object;
}

Feature decode_feature(const json& object) {
  return {object.at("name"),
          named<ColumnType>(object.at("type")),
          object.value("mean", 0.0),
          object.value("std", 1.0),
          object.value("flags_blanks", false),
          object.value("categories", std::vector<std::string>()),
          object.value("notation", "")};
}

}  // namespace

json table_to_json(const TableInfo& table) {
  json object = json::object();
  for (const Feature& feature : table.features) object["features"].push_back(encode(feature));
  return object;
}

TableInfo table_from_json(const json& preprocessing) {
  TableInfo table;
  for (const json& feature : preprocessing.value("features", json::array()))
    table.features.push_back(decode_feature(feature));
  return table;
}

}  // namespace trainctl
