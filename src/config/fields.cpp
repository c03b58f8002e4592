#include "config/fields.h"

#include <algorithm>

namespace trainctl {

const Kind* Registry::find(std::string_view key) const {
  const auto kind = std::ranges::find(kinds, key, &Kind::key);
  return kind == kinds.end() ? nullptr : &*kind;
}

std::vector<std::string> Registry::keys() const {
  std::vector<std::string> keys(kinds.size());
  std::ranges::transform(kinds, keys.begin(), &Kind::key);
  return keys;
}

const Kind* FieldInfo::kind_of(std::string_view entry) const {
  return registry->find(shape == Shape::choices ? entry.substr(0, entry.find('+')) : entry);
}

void Fields::refuse(std::initializer_list<std::string_view> names, std::string_view reason) {
  for (const std::string_view name : names) add(name, reason, {}).shape = Field::Shape::refused;
}

void Fields::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) add(name, "No effect.", {}).shape = Field::Shape::inert;
}

const Field* Fields::find(std::string_view name) const {
  const auto field = std::ranges::find(fields_, name, &Field::name);
  return field == fields_.end() ? nullptr : &*field;
}

std::vector<std::string> Fields::names() const {
  std::vector<std::string> names;
  for (const Field& field : fields_) {
    if (field.has_value()) names.emplace_back(field.name);
  }
  return names;
}

Field& Fields::add(std::string_view name, std::string_view help, const FieldOptions& options) {
  Field& field = fields_.emplace_back();
  field.name = name;
  field.help = help;
  field.options = options;
  return field;
}

void Fields::bind_selection(Field& field, Field::Shape shape, const Registry& registry, Selection& member) {
  field.shape = shape;
  field.registry = &registry;
  field.selection = &member;
}

}  // namespace trainctl
