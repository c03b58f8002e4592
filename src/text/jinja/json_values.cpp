#include "text/jinja/json_values.h"

#include <limits>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace trainctl::jinja {
namespace {

Value converted_json(const OrderedJson& json, Source source, int depth) {
  check_depth(depth, deepest_nesting);
  if (json.is_string()) return Value::string(Text(json.get_ref<const std::string&>(), source));
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (json.is_number_float()) return Value::real(json.get<double>());
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
    throw BadValue("integers beyond 64 bits are not implemented");
  }
  if (json.is_number()) return Value::integer(json.get<std::int64_t>());
  if (json.is_array()) {
    Items items;
    for (const OrderedJson& item : json) items.push_back(converted_json(item, source, depth + 1));
    return Value::sequence(std::move(items));
  }
  if (!json.is_object()) return Value::none();
  Entries entries;
  for (const auto& [key, value] : json.get_ref<const OrderedJson::object_t&>()) {
    entries.emplace_back(Value::string(Text(key, source)), converted_json(value, source, depth + 1));
  }
  return Value::dict(std::move(entries));
}

}  // namespace

Value from_json(const OrderedJson& json, Source source) { return converted_json(json, source, 0); }

}  // namespace trainctl::jinja
