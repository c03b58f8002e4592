#include "io/files/json_tree.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "io/files/size_limit.h"

namespace trainctl {
namespace {

using Json = nlohmann::ordered_json;

constexpr SizeLimit json_file{"a JSON file of settings", 32};

Node node_of(const nlohmann::json& value) {
  if (value.is_null()) return {};
  if (value.is_string()) return Node::string(value.get<std::string>());
  if (value.is_primitive()) return Node::scalar(value.dump());
  Node node = Node::of(value.is_object() ? Node::Kind::mapping : Node::Kind::list);
  for (const auto& [key, child] : value.items()) {
    node.children.push_back(node_of(child));
    if (value.is_object()) node.children.back().key = key;
  }
  return node;
}

Json json_of(const Node& node) {
  if (node.is(Node::Kind::null)) return nullptr;
  if (node.is(Node::Kind::scalar)) {
    const Json value = node.is_text ? Json() : Json::parse(node.text, nullptr, false);
    return value.is_number() || value.is_boolean() ? value : Json(node.text);
  }
  Json value = node.is(Node::Kind::list) ? Json::array() : Json::object();
  for (const Node& child : node.children) {
    if (value.is_array()) {
      value.push_back(json_of(child));
    } else {
      value.get_ref<Json::object_t&>().emplace_back(child.key, json_of(child));  // By key, it would search them all.
    }
  }
  return value;
}

}  // namespace

std::string standard_json(std::string_view text) {
  constexpr int deepest = 100;
  std::string out;
  int depth = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (!is_in_string && (character == 'N' || character == 'I' || text.substr(at).starts_with("-I"))) {
      const std::string_view word = text.substr(at, text.find_first_of(",]} \r\n", at) - at);
      out += in_quotes(word);
      at += word.size() - 1;
      continue;
    }
    out += character;
    if (is_in_string && character == '\\' && at + 1 < text.size()) out += text[++at];
    if (character == '"') is_in_string = !is_in_string;
    if (!is_in_string && (character == '{' || character == '[') && ++depth > deepest) return "";
    if (!is_in_string && (character == '}' || character == ']')) --depth;
  }
  return out;
}

Node parse_json_object(std::string_view text, const std::string& place) {
  json_file.require(text.size(), place);
  const auto value = nlohmann::json::parse(standard_json(text), nullptr, false);
  if (!value.is_object()) {
    throw Error(ExitCode::bad_data, place, ": is not a JSON object in UTF-8; correct it, or copy it again");
  }
  return node_of(value);
}

Node read_json_object(const fs::path& path, const std::string& place) {
  return parse_json_object(json_file.read(path), place);
}

std::string to_json(const Node& tree) {
  return json_of(tree).dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace trainctl
