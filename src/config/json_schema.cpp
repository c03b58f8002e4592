#include "config/json_schema.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "config/yaml_writer.h"

namespace trainctl {
namespace {

using Json = nlohmann::ordered_json;
using Scalar = ValueType::Scalar;
using Shape = Field::Shape;

Json any_of(Json options) { return {{"anyOf", std::move(options)}}; }
Json matching(std::string pattern) { return {{"type", "string"}, {"pattern", std::move(pattern)}}; }
Json array_of(Json items) { return {{"type", "array"}, {"items", std::move(items)}}; }

/// JSON Schema's patterns have no flag for letter case.
std::string in_any_case(std::string_view words) {
  std::string pattern;
  for (const char character : lower(words)) {
    pattern += character >= 'a' && character <= 'z' ? cat('[', character, static_cast<char>(character - 'a' + 'A'), ']')
                                                    : cat(character);
  }
  return cat('(', pattern, ')');
}

Json none() { return any_of({{{"type", "null"}}, matching("^" + in_any_case("none") + "?$")}); }

Json scalar_schema(const FieldInfo& field) {
  const std::string number = "[0-9_]*\\.?[0-9_]*([eE][-+]?[0-9]+)?";
  const std::string time = number + in_any_case("ep|ba|sp|tok|dur");
  const std::string wall_time = "([0-9.]+[dhmsDHMS])+";
  const FieldOptions& limits = field.options;
  switch (field.type.scalar) {
    case Scalar::boolean:
      return any_of({{{"type", "boolean"}},
                     {{"enum", {0, 1}}},
                     matching("^" + in_any_case("true|false|yes|no|on|off|t|f|y|n|0|1") + "$")});
    case Scalar::integer:
    case Scalar::number: {
      Json schema = {{"type", field.type.scalar == Scalar::integer ? "integer" : "number"}};
      if (limits.min) schema["minimum"] = *limits.min;
      if (limits.above) schema["exclusiveMinimum"] = *limits.above;
      if (limits.max) schema["maximum"] = *limits.max;
      if (limits.below) schema["exclusiveMaximum"] = *limits.below;
      Json forms = {schema, matching("^[-+]?(?=\\.?[0-9])" + number + "$")};  // YAML 1.1 reads 1e-3 as text.
      for (const std::string_view name : field.type.names) forms.push_back({{"const", name}});
      return any_of(forms);
    }
    case Scalar::time: return matching("^" + time + "$");
    case Scalar::wall_time: return matching("^" + wall_time + "$");
    case Scalar::interval: return matching(cat("^(", time, '|', wall_time, ")$"));
    case Scalar::name: {
      const std::vector<std::string> names(field.type.names.begin(), field.type.names.end());
      return any_of({{{"enum", names}}, matching("^" + in_any_case(join(names, "|")) + "$"), {{"type", "integer"}}});
    }
    case Scalar::mapping: return {{"type", {"object", "string", "null"}}};
    case Scalar::any: return Json::object();
    case Scalar::text:
    case Scalar::path:
    case Scalar::name_template: break;
  }
  return {{"type", {"string", "number", "boolean"}}};
}

class SchemaWriter {
 public:
  Json schema(const Kind& root) {
    Json top = {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "trainctl recipe"}};
    top.update(object(root));
    definitions_["inherits"] = any_of({{{"type", "string"}}, array_of({{"type", "string"}})});
    definitions_["none"] = none();
    top["definitions"] = definitions_;
    return top;
  }

 private:
  static Json reference(const std::string& name) { return {{"$ref", "#/definitions/" + name}}; }
  static Json closed(Json properties) {
    properties["inherits"] = reference("inherits");
    return {{"type", "object"}, {"properties", std::move(properties)}, {"additionalProperties", false}};
  }

  Json object(const Kind& kind) {
    Json properties = Json::object();
    const Defaults defaults(kind);
    for (const Field& field : defaults.fields) {
      if (field.shape == Shape::inert) properties[std::string(field.name)] = {{"description", field.help}};
      if (!field.has_value()) continue;
      Json options = alternatives(field);
      if (field.type.is_optional || field.shape != Shape::value) options.push_back(reference("none"));
      if (field.shape == Shape::value) options.push_back(closed(Json::object()));
      const std::string fallback =
          field.shape == Shape::value && !field.required ? " Unless set: " + to_flow_yaml(field.write()) : "";
      properties[field.name] = {{"description", cat(field.help, fallback)}, {"anyOf", std::move(options)}};
    }
    return closed(std::move(properties));
  }

  Json entry_forms(const Kind& kind) {
    Json forms = Json::array({object(kind), reference("none")});
    const Defaults defaults(kind);
    for (const Field& field : defaults.fields) {
      if (field.options.is_shorthand) forms.push_back({{"not", {{"type", "object"}}}, {"anyOf", alternatives(field)}});
    }
    return forms;
  }

  Json alternatives(const Field& field) {
    if (field.shape == Shape::section) return Json::array({object(field.registry->kinds[0])});
    if (field.shape == Shape::value) {
      return field.type.is_list ? Json::array({array_of(scalar_schema(field)), scalar_schema(field)})
                                : Json::array({scalar_schema(field)});
    }

    Json entries = Json::object();
    Json labelled = Json::object();
    for (const Kind& kind : field.registry->kinds) {
      // Two registries may have one key, so the name has a registry's first key too.
      const std::string name = cat("entry.", field.registry->kinds[0].key, '.', kind.key);
      if (!definitions_.contains(name)) {
        definitions_[name] = nullptr;  // An entry may hold others of its registry.
        Json body = {{"description", kind.summary}, {"anyOf", entry_forms(kind)}};
        definitions_[name] = std::move(body);
      }
      labelled[cat('^', kind.key, "\\+")] = reference(name);
      entries[kind.key] = reference(name);
    }
    Json mapping = closed(entries);
    const Json names = {{"enum", field.registry->keys()}};
    if (field.shape == Shape::choice) return Json::array({mapping, names});
    mapping["patternProperties"] = labelled;
    Json items = {mapping, names};
    if (const std::string_view implied = field.options.implied_entry; !implied.empty()) {
      items.push_back(entries[implied]);
    }
    return Json::array({mapping, array_of(any_of(items)), names});
  }

  Json definitions_ = Json::object();
};

}  // namespace

std::string json_schema(const Kind& root) { return SchemaWriter().schema(root).dump(2) + '\n'; }

}  // namespace trainctl
