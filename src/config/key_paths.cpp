#include "config/key_paths.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "config/binding.h"

namespace trainctl {
namespace {

using Shape = Field::Shape;

void collect(const Node* mapping, const Kind& kind, const KeyPath& parent, std::vector<KeyPath>& keys) {
  const Defaults defaults(kind);
  for (const Field& field : defaults.fields) {
    KeyPath key{.parts = parent.parts,
                .without_entries = dotted(parent.without_entries, field.name),
                .field = FieldInfo(field),
                .takes_suffix = parent.takes_suffix};
    key.parts.emplace_back(field.name);
    if (field.shape == Shape::inert) key.takes_suffix = false;
    if (field.shape == Shape::value) key.default_value = field.write();
    key.field.options.since = std::max(field.options.since, parent.field.options.since);
    keys.push_back(key);

    key.takes_suffix = key.takes_suffix && !field.options.full_paths_only;
    const Node* value = mapping != nullptr ? mapping->find(field.name) : nullptr;
    if (field.shape == Shape::section) collect(value, field.registry->kinds[0], key, keys);
    if (!field.is_choice() || value == nullptr) continue;
    for (const Node& entry : value->children) {
      const Kind* entry_kind = field.kind_of(entry.key);
      if (entry_kind == nullptr || (entry.is(Node::Kind::scalar) && entry.is_none())) continue;
      KeyPath inside = key;
      inside.parts.push_back(entry.key);
      collect(&entry, *entry_kind, inside, keys);
    }
  }
}

bool ends_with_parts(const std::string& path, std::string_view suffix) { return path.ends_with(cat('.', suffix)); }

/// Whether `name` is the key's path with any of its registry names left out.
bool is_shortened(const KeyPath& key, std::string_view name) {
  const std::vector<std::string> fields = split(key.without_entries, ".");
  const std::vector<std::string> wanted = split(name, ".");
  auto field = fields.begin();
  auto next = wanted.begin();
  for (const std::string& part : key.parts) {
    const bool is_field = field != fields.end() && *field == part;
    const bool is_written = next != wanted.end() && *next == part;
    if (is_field && !is_written) return false;
    if (is_field) ++field;
    if (is_written) ++next;
  }
  return next == wanted.end();
}

/// The choice whose entry `name` reaches into, as in `optimizer.adam` or `optimizer.adam.lr`.
const KeyPath* enclosing_choice(std::string_view name, const std::vector<KeyPath>& keys) {
  const KeyPath* innermost = nullptr;
  for (const KeyPath& key : keys) {
    if (key.field.is_choice() && name.starts_with(key.full() + '.')) innermost = &key;
  }
  return innermost;
}

std::string advice(std::string_view name, const std::vector<KeyPath>& keys, const Node& recipe) {
  const KeyPath* choice = enclosing_choice(name, keys);
  if (choice != nullptr) {
    const std::string entry = split(name.substr(choice->full().size() + 1), ".")[0];
    const auto [chosen, is_written] = recipe.nearest(choice->full());
    const bool is_chosen = is_written && chosen->find(entry) != nullptr;
    if (!is_chosen && choice->field.kind_of(entry) != nullptr) {
      const std::string_view sign = choice->field.shape == Shape::choices ? "+=" : "=";
      return cat(entry, " is not chosen; add ", choice->full(), sign, entry);
    }
    if (!is_written || chosen->children.empty()) return cat("nothing is chosen for ", choice->full(), "; choose first");
  }
  // Compare like with like: a name of two parts against the last two parts of each key.
  const std::size_t length = split(name, ".").size();
  std::vector<std::string> candidates;
  std::map<std::string, std::string> spellings;
  for (const KeyPath& key : keys) {
    if (!key.field.has_value()) continue;
    for (const std::vector<std::string>& parts : {key.parts, split(key.without_entries, ".")}) {
      if (parts.size() < length) continue;
      const std::string& ending = candidates.emplace_back(join(std::span(parts).last(length), "."));
      std::string& spelling = spellings.try_emplace(ending, key.full()).first->second;
      if (key.takes_suffix || parts.size() == length) spelling = ending;
    }
  }
  const auto best = closest(name, candidates);
  return "unknown key; " +
         (best ? cat("did you mean ", spellings[*best], "?") : "`trainctl check RECIPE` lists this recipe's keys");
}

}  // namespace

std::string KeyPath::full() const { return join(parts, "."); }

std::vector<KeyPath> key_paths(const Node& recipe, const Kind& root) {
  std::vector<KeyPath> keys;
  collect(&recipe, root, {}, keys);
  return keys;
}

KeyPath find_key(std::string_view name, const Node& recipe, const Kind& root) {
  const std::vector<KeyPath> keys = key_paths(recipe, root);
  if (const auto exact = std::ranges::find(keys, name, &KeyPath::full); exact != keys.end()) return *exact;
  if (const KeyPath* choice = enclosing_choice(name, keys)) {
    const std::string_view entry = name.substr(choice->full().size() + 1);
    if (entry.find('.') == std::string_view::npos && choice->field.kind_of(entry) != nullptr) {
      KeyPath key = *choice;
      key.parts.emplace_back(entry);
      key.is_entry = true;
      return key;
    }
  }

  std::vector<KeyPath> matches;
  std::ranges::copy_if(keys, std::back_inserter(matches), [&](const KeyPath& key) { return is_shortened(key, name); });
  if (matches.empty()) {
    std::ranges::copy_if(keys, std::back_inserter(matches), [&](const KeyPath& key) {
      return key.takes_suffix && (ends_with_parts(key.full(), name) || ends_with_parts(key.without_entries, name));
    });
  }
  if (matches.empty()) throw BadValue(advice(name, keys, recipe));

  const auto release = [](const KeyPath& key) { return key.field.options.since; };
  const int oldest = release(std::ranges::min(matches, {}, release));
  std::erase_if(matches, [&](const KeyPath& key) { return release(key) > oldest; });
  if (matches.size() == 1) return matches[0];
  std::vector<std::string> paths(matches.size());
  std::ranges::transform(matches, paths.begin(), &KeyPath::full);
  throw BadValue("ambiguous; write ", join(paths, " or "));
}

}  // namespace trainctl
