#include "config/overrides.h"

#include <algorithm>

#include "base/error.h"
#include "config/key_paths.h"
#include "config/layers.h"
#include "config/yaml_reader.h"

namespace trainctl {
namespace {

using Action = Override::Action;
using Scalar = ValueType::Scalar;
using Shape = Field::Shape;

bool is_flow_yaml(const Override& change) {
  if (change.words.size() != 1) return false;
  const std::string_view word = trim(change.words[0]);
  return word.starts_with('{') || word.starts_with('[');
}

bool is_textual(const ValueType& type) {
  return type.scalar == Scalar::text || type.scalar == Scalar::path || type.scalar == Scalar::name_template;
}

Node parse_flow(const Override& change) {
  Problems problems;
  Node value = parse_yaml(change.words[0], {}, problems);
  try {
    problems.throw_if_any();
  } catch (const Error& error) {
    throw BadValue(error.what());
  }
  const auto stamp = [&](const auto& self, Node& node) -> void {
    node.origin = change.origin;
    for (Node& child : node.children) self(self, child);
  };
  stamp(stamp, value);
  return value;
}

Node list_value(const Override& change, bool splits_at_commas) {
  if (is_flow_yaml(change)) return parse_flow(change);
  Node list = Node::of(Node::Kind::list, change.origin);
  for (const std::string& word : change.words) {
    for (const std::string& item : splits_at_commas ? split(word, ",") : std::vector{word}) {
      if (!item.empty()) list.children.push_back(Node::scalar(item, change.origin));
    }
  }
  return list;
}

Node single_value(const Override& change, const ValueType& type) {
  if (change.words.empty()) {
    if (type.scalar != Scalar::boolean) throw BadValue("needs a value; write --", change.key, " VALUE");
    return Node::scalar("true", change.origin);
  }
  if (change.words.size() > 1) {
    throw BadValue("takes one value, but got ", in_quotes(join(change.words, " ")),
                   "; put a value with spaces in quotes");
  }
  if (!is_textual(type) && change.words[0] == "null") return Node::of(Node::Kind::null, change.origin);
  return Node::scalar(change.words[0], change.origin);
}

/// The mapping at `parts`, made on the way if the recipe has none.
Node& mapping_at(Node& recipe, std::span<const std::string> parts, const Origin& origin) {
  Node* node = &recipe;
  for (const std::string& part : parts) {
    Node* child = node->find(part);
    const bool has_mapping = child != nullptr && child->is(Node::Kind::mapping);
    node = has_mapping ? child : &node->set(part, Node::of(Node::Kind::mapping, origin));
  }
  return *node;
}

class Editor {
 public:
  Editor(const Override& change, const KeyPath& key, Problems& problems)
      : change_(change), key_(key), problems_(problems) {}

  void apply(Node& recipe) const {
    Node& parent = mapping_at(recipe, std::span(key_.parts).first(key_.parts.size() - 1), change_.origin);
    const std::string& name = key_.parts.back();
    const Node* written = parent.find(name);
    const FieldInfo& field = key_.field;
    const bool is_list = !key_.is_entry && (field.shape == Shape::choices || field.type.is_list);
    if (change_.action != Action::set && !is_list) throw BadValue("is not a list; set it with =");

    if (key_.is_entry) {
      Node body = mapping_value();
      canonicalize(body, *field.kind_of(name), key_.full(), problems_);
      if (field.shape == Shape::choice) parent.children.clear();
      parent.set(name, std::move(body));
    } else if (field.is_choice()) {
      parent.set(name, choices(written != nullptr ? *written : Node{}));
    } else if (field.shape != Shape::value || field.type.scalar == Scalar::mapping ||
               field.type.scalar == Scalar::any) {
      canonicalize(parent.set(name, mapping_value()), field, key_.full(), problems_);
    } else if (is_list) {
      parent.set(name, values(written != nullptr ? *written : key_.default_value));
    } else {
      parent.set(name, single_value(change_, field.type));
    }
  }

 private:
  Node mapping_value() const {
    if (key_.field.shape == Shape::refused && change_.words.size() != 1) throw BadValue(key_.field.help);
    return is_flow_yaml(change_) ? parse_flow(change_) : single_value(change_, {.scalar = Scalar::mapping});
  }

  Node values(const Node& current) const {
    Node given = list_value(change_, !is_textual(key_.field.type));
    if (change_.action == Action::set) return given;
    Node list = Node::of(Node::Kind::list, change_.origin);
    if (!current.is_none()) list.children = current.is(Node::Kind::scalar) ? std::vector{current} : current.children;
    for (const Node& item : given.children) {
      const auto same = std::ranges::find(list.children, item.text, &Node::text);
      if (change_.action == Action::append) {
        list.children.push_back(item);
      } else if (same != list.children.end()) {
        list.children.erase(same);
      } else {
        throw BadValue(item.description(), " is not in the list; `trainctl check RECIPE` shows it");
      }
    }
    return list;
  }

  Node choices(Node current) const {
    if (change_.words.empty() && key_.field.shape == Shape::choice) {
      throw BadValue("needs a value; choose from ", join(key_.field.registry->keys(), ", "));
    }
    Node given = list_value(change_, true);
    if (given.children.size() == 1 && given.is(Node::Kind::list) &&
        (given.children[0].is_none() || given.children[0].text == "null")) {
      given.children.clear();
    }
    canonicalize(given, key_.field, key_.full(), problems_);
    if (change_.action == Action::set) {
      // A bare name keeps the settings that the recipe has under that name.
      for (Node& entry : given.children) {
        const Node* written = is_flow_yaml(change_) ? nullptr : current.find(entry.key);
        if (written != nullptr && written->is(Node::Kind::mapping)) entry = *written;
      }
      return given;
    }
    if (!current.is(Node::Kind::mapping)) current = Node::of(Node::Kind::mapping, change_.origin);
    for (const Node& entry : given.children) {
      if (change_.action == Action::append) {
        append_entry(current, entry);
      } else if (!current.erase(entry.key)) {
        throw BadValue(entry.key, " is not in the list; `trainctl check RECIPE` shows it");
      }
    }
    return current;
  }

  const Override& change_;
  const KeyPath& key_;
  Problems& problems_;
};

/// Names are chosen first. Then variables, then flags; in each, whole mappings come before single values.
int precedence_of(const Override& change, const Node& recipe, const Kind& root) {
  const int lowest = change.is_variable ? 1 : 3;
  try {
    const KeyPath key = find_key(change.key, recipe, root);
    if (key.field.shape == Shape::value) return lowest + 1;
    return is_flow_yaml(change) || key.is_entry ? lowest : 0;
  } catch (const BadValue&) {
    return lowest + 1;  // The key may come with a choice that is still to be made.
  }
}

}  // namespace

void apply_overrides(Node& recipe, std::vector<Override> overrides, const Kind& root, Problems& problems) {
  // In `--flag key=value`, only the flag's type tells whether the second word is its value.
  for (std::size_t i = 0; i < overrides.size(); ++i) {
    const Override flag = overrides[i];
    if (!flag.may_be_bare || flag.words.size() != 1 || flag.words[0].find('=') == std::string::npos) continue;
    const std::vector<KeyPath> keys = key_paths(recipe, root);
    const bool is_switch = std::ranges::any_of(keys, [&](const KeyPath& key) {
      return key.field.type.scalar == Scalar::boolean && key.parts.back() == split(flag.key, ".").back();
    });
    if (!is_switch) continue;
    overrides[i].words.clear();
    overrides.insert(overrides.begin() + static_cast<std::ptrdiff_t>(i) + 1, Override::parse(flag.words[0]));
  }

  std::vector<std::pair<int, const Override*>> ordered;
  ordered.reserve(overrides.size());
  for (const Override& change : overrides) ordered.emplace_back(precedence_of(change, recipe, root), &change);
  // A name chosen by a flag must not give way to a mapping for the same key, from a variable or an earlier flag.
  for (auto later = ordered.begin(); later != ordered.end(); ++later) {
    for (auto earlier = ordered.begin(); earlier != later; ++earlier) {
      if (earlier->second->key == later->second->key) later->first = std::max(later->first, earlier->first);
    }
  }
  std::ranges::stable_sort(ordered, {}, &std::pair<int, const Override*>::first);

  for (const auto& [precedence, change] : ordered) {
    try {
      Editor(*change, find_key(change->key, recipe, root), problems).apply(recipe);
      apply_fallbacks(recipe, root);
    } catch (const BadValue& error) {
      problems.add(change->origin, change->key, error.what());
    }
  }
}

}  // namespace trainctl
