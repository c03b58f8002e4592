#include "base/json_text.h"

#include <cmath>

#include "base/text.h"

namespace trainctl {

OrderedJson json_value(double number) {
  const bool is_whole = number == std::floor(number) && std::abs(number) < 1e15;
  return is_whole ? OrderedJson(static_cast<std::int64_t>(number)) : OrderedJson(number);
}

OrderedJson json_object(const std::map<std::string, double, std::less<>>& numbers) {
  OrderedJson object = OrderedJson::object();
  for (const auto& [name, value] : numbers) object[name] = json_value(value);
  return object;
}

std::string json_line(const OrderedJson& value) {
  // The library puts spaces only into indented text. Its strings never hold a bare newline.
  std::string text = replace_all(value.dump(0, ' ', false, OrderedJson::error_handler_t::replace), ",\n", ", ");
  std::erase(text, '\n');
  return text;
}

std::string compact_json(const OrderedJson& value) {
  return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace trainctl
