#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace trainctl {

/// Its objects keep their keys in the order in which they were added.
using OrderedJson = nlohmann::ordered_json;

/// A whole number is written without a fraction, and one that is not finite as `null`.
OrderedJson json_value(double number);

OrderedJson json_object(const std::map<std::string, double, std::less<>>& numbers);

/// Null if the object lacks it.
inline const nlohmann::json& member(const nlohmann::json& object, std::string_view key) {
  static const nlohmann::json null;
  return object.contains(key) ? object.at(key) : null;
}

/// On one line, with a space after each colon and comma. Bytes that are not UTF-8 become U+FFFD.
std::string json_line(const OrderedJson& value);
/// The same without the spaces.
std::string compact_json(const OrderedJson& value);

}  // namespace trainctl
