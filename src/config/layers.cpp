#include "config/layers.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "config/yaml_reader.h"

namespace trainctl {
namespace {

using Shape = Field::Shape;

Node entry_named(const Node& name) {
  Node entry = Node::of(Node::Kind::null, name.origin);
  entry.key = name.text;
  return entry;
}

Node entries_of_list(const Node& list, const FieldInfo& field, const std::string& path, Problems& problems) {
  Node entries = Node::of(Node::Kind::mapping, list.origin);
  entries.key = list.key;
  entries.was_list = true;
  for (const Node& item : list.is(Node::Kind::list) ? list.children : std::vector{list}) {
    if (item.is(Node::Kind::scalar)) {
      append_entry(entries, entry_named(item));
    } else if (!field.options.implied_entry.empty() && item.is(Node::Kind::mapping) &&
               (item.children.size() != 1 || field.kind_of(item.children[0].key) == nullptr)) {
      Node entry = item;
      entry.key = field.options.implied_entry;
      append_entry(entries, std::move(entry));
    } else if (item.is(Node::Kind::mapping) && item.children.size() == 1) {
      append_entry(entries, item.children[0]);
    } else {
      problems.add(item.origin, path,
                   "each item of this list is one name with its settings; indent the settings under the name");
    }
  }
  return entries;
}

Node lay_entries_over(Node lower, Node upper, const FieldInfo& field, Layering layering) {
  const bool inheriting = layering == Layering::inheriting;
  const bool merges =
      field.shape == Shape::choices && !upper.children.empty() && !(inheriting ? lower.was_list : upper.was_list);
  if (field.shape == Shape::choices && !merges) return upper;
  for (Node& entry : upper.children) {
    const Kind* kind = field.kind_of(entry.key);
    Node* below = lower.find(entry.key);
    if (kind != nullptr && below != nullptr) entry = lay_over(*below, std::move(entry), *kind, layering);
  }
  if (!merges) return upper;
  // An heir's own entries come first, as in Composer; a later recipe on the command line appends.
  if (inheriting) {
    for (const Node& entry : lower.children) {
      if (upper.find(entry.key) == nullptr) upper.children.push_back(entry);
    }
    return upper;
  }
  for (const Node& entry : upper.children) lower.set(entry.key, entry);
  return lower;
}

Node lay_field_over(Node lower, Node upper, const FieldInfo& field, Layering layering) {
  if (field.shape == Shape::section && !(field.options.optional && upper.is_none())) {
    return lay_over(std::move(lower), std::move(upper), field.registry->kinds[0], layering);
  }
  if (!lower.is(Node::Kind::mapping) || !upper.is(Node::Kind::mapping)) return upper;
  if (field.is_choice()) return lay_entries_over(std::move(lower), std::move(upper), field, layering);
  for (const Node& child : upper.children) lower.set(child.key, child);
  return lower;
}

}  // namespace

void append_entry(Node& entries, Node entry) {
  const std::string name = entry.key;
  std::unordered_set<std::string_view> taken;
  for (const Node& other : entries.children) {
    if (other.key.starts_with(name)) taken.insert(other.key);
  }
  for (int repeat = 1; taken.contains(entry.key); ++repeat) entry.key = cat(name, '+', repeat);
  entries.children.push_back(std::move(entry));
}

void canonicalize(Node& value, const FieldInfo& field, const std::string& path, Problems& problems) {
  if (field.shape == Shape::section) canonicalize(value, field.registry->kinds[0], path, problems);
  if (!field.is_choice() || value.is_none()) return;
  constexpr std::int64_t most_entries = 2000;
  if (std::ssize(value.children) > most_entries) {
    problems.add(value.origin, path,
                 cat("has more than ", with_commas(most_entries), " entries; use fewer, or for layers `repeat`"));
    value.children.clear();
  }
  if (!value.is(Node::Kind::mapping)) value = entries_of_list(value, field, path, problems);
  for (Node& entry : value.children) {
    if (const Kind* kind = field.kind_of(entry.key)) canonicalize(entry, *kind, dotted(path, entry.key), problems);
  }
}

void canonicalize(Node& mapping, const Kind& kind, const std::string& path, Problems& problems) {
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) {
    if (field.options.is_shorthand && !mapping.is(Node::Kind::mapping) && !mapping.is_none()) {
      Node body = Node::of(Node::Kind::mapping, mapping.origin);
      body.key = mapping.key;
      body.set(std::string(field.name), std::move(mapping));
      mapping = std::move(body);
    }
  }
  for (const Field& field : defaults.fields) {
    if (Node* value = mapping.find(field.name)) canonicalize(*value, field, dotted(path, field.name), problems);
  }
}

Node lay_over(Node lower, Node upper, const Kind& kind, Layering layering) {
  if (!lower.is(Node::Kind::mapping)) return upper;
  if (upper.is(Node::Kind::null)) return lower;
  if (!upper.is(Node::Kind::mapping)) return upper;
  const Defaults defaults(kind);
  for (Node& value : upper.children) {
    const Field* field = defaults.fields.find(value.key);
    const Node* below = lower.find(value.key);
    const std::string key = value.key;
    lower.set(key, field != nullptr && below != nullptr ? lay_field_over(*below, std::move(value), *field, layering)
                                                        : std::move(value));
  }
  if (layering == Layering::inheriting || lower.origin.is_default()) lower.origin = upper.origin;
  return lower;
}

void apply_fallbacks(Node& recipe, const Kind& root) {
  const Defaults defaults(root);
  for (const Field& field : defaults.fields) {
    if (field.options.fallback.empty()) continue;
    const Node* written = recipe.find(field.name);
    const auto is_chosen = [](const Node& entry) { return !entry.is(Node::Kind::scalar) || !entry.is_none(); };
    if (written != nullptr && std::ranges::any_of(written->children, is_chosen)) continue;
    Problems none;
    recipe.set(std::string(field.name), parse_yaml(field.options.fallback, {}, none));
  }
}

}  // namespace trainctl
