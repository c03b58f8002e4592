#include "checkpoint/table_preprocessing.h"

#include <nlohmann/json.hpp>

#include "checkpoint/stored_values.h"

namespace trainctl {
namespace {

using nlohmann::json;

json encode(const Notation& notation) {
  json object = json::object();
  if (!notation.convention.empty()) object["notation"] = notation.convention;
  if (!notation.unit.empty()) object["unit"] = notation.unit;
  if (!notation.words.empty()) object["words"] = notation.words;
  if (!notation.spellings.empty()) object["spellings"] = notation.spellings;
  if (notation.keeps_case) object["keeps_case"] = true;
  if (notation.drops_full_stop) object["drops_full_stop"] = true;
  return object;
}

Notation decode_notation(const json& object) {
  return {.convention = object.value("notation", ""),
          .unit = object.value("unit", ""),
          .words = object.value("words", std::vector<std::string>()),
          .spellings = object.value("spellings", std::vector<std::string>()),
          .keeps_case = object.value("keeps_case", false),
          .drops_full_stop = object.value("drops_full_stop", false)};
}

json encode(const Feature& feature) {
  json object = encode(feature.notation);
  object.update({{"name", feature.name}, {"type", name_of(feature.type)}});
  if (feature.part) object["part"] = name_of(*feature.part);
  if (feature.is_coded) object["is_coded"] = true;
  if (feature.is_named) object["is_named"] = true;
  if (feature.type == ColumnType::category) {
    object["categories"] = feature.categories;
    return object;
  }
  object.update({{"mean", feature.mean},
                 {"std", feature.stddev},
                 {"origin", feature.origin},
                 {"flags_blanks", feature.flags_blanks}});
  if (feature.range) object.update({{"min", feature.range->least}, {"max", feature.range->greatest}});
  return object;
}

Feature decode_feature(const json& object) {
  Feature feature{.name = object.at("name"),
                  .type = named<ColumnType>(object.at("type")),
                  .notation = decode_notation(object),
                  .mean = object.value("mean", 0.0),
                  .stddev = object.value("std", 1.0),
                  .flags_blanks = object.value("flags_blanks", false),
                  .categories = object.value("categories", std::vector<std::string>()),
                  .is_coded = object.value("is_coded", false),
                  .is_named = object.value("is_named", false)};
  feature.origin = object.value("origin", feature.mean);
  if (object.contains("part")) feature.part = named<DatePart>(object.at("part"));
  if (object.contains("min")) feature.range = ValueRange{object.at("min"), object.at("max")};
  require(feature.type != ColumnType::ignore && (!feature.part || feature.type == ColumnType::category));
  return feature;
}

}  // namespace

json table_to_json(const TableInfo& table) {
  json object = json::object();
  for (const Feature& feature : table.features) object["features"].push_back(encode(feature));
  if (table.is_of_format_1) return object;
  object["target_notation"] = encode(table.targets.empty() ? Notation() : table.targets[0]);
  for (std::size_t part = 1; part < table.targets.size(); ++part) {
    object["further_target_notations"].push_back(encode(table.targets[part]));
  }
  return object;
}

TableInfo table_from_json(const json& preprocessing) {
  TableInfo table{.targets = {decode_notation(preprocessing.value("target_notation", json::object()))},
                  .is_of_format_1 = !preprocessing.contains("target_notation")};
  for (const json& notation : preprocessing.value("further_target_notations", json::array())) {
    table.targets.push_back(decode_notation(notation));
  }
  for (const json& feature : preprocessing.value("features", json::array())) {
    table.features.push_back(decode_feature(feature));
  }
  return table;
}

}  // namespace trainctl
