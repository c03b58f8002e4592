#include "config/binding.h"

#include <algorithm>

#include "config/checker.h"

namespace trainctl {
namespace {

using Shape = Field::Shape;

void check_limits(const Node& value, const FieldOptions& options) {
  for (const Node& item : value.children) check_limits(item, options);
  const std::string limits = limits_text(options);
  if (limits.empty() || !value.is(Node::Kind::scalar) || value.is_text) return;
  const double number = Codec<double>::read(value);
  if ((options.min && number < *options.min) || (options.above && number <= *options.above) ||
      (options.max && number > *options.max) || (options.below && number >= *options.below)) {
    throw BadValue(value.text, " is out of range; it must be ", limits);
  }
}

class Reader {
 public:
  explicit Reader(Problems& problems) : problems_(problems) {}

  void read_object(Hparams& hparams, const Node& mapping, const std::string& path) {
    const Fields fields(hparams);
    if (!mapping.is(Node::Kind::mapping) && !mapping.is(Node::Kind::null)) {
      const std::vector<std::string> names = fields.names();
      problems_.add(mapping.origin, path,
                    cat("takes a mapping, not ", mapping.description(), "; write it like {",
                        names.empty() ? "" : names[0] + ": ...", "}"));
      return;
    }
    std::vector<std::string> misspelt;
    for (const Node& child : mapping.children) {
      if (fields.find(child.key) != nullptr) continue;
      problems_.add(child.origin, dotted(path, child.key), "unknown key; " + suggestion(child.key, fields.names()));
      misspelt.push_back(closest(child.key, fields.names()).value_or(""));
    }
    for (const Field& field : fields) {
      const Node* written = mapping.find(field.name);
      const std::string field_path = dotted(path, field.name);
      const Origin& origin = written != nullptr ? written->origin : mapping.origin;
      try {
        if (written != nullptr) read_field(field, *written, field_path);
        if (written == nullptr && field.shape == Shape::section) read_field(field, {.origin = origin}, field_path);
        if (written == nullptr && field.required) report_missing(field, origin, field_path, misspelt);
      } catch (const BadValue& error) {
        problems_.add(origin, field_path, error.what());
      }
    }
    Checker checker(mapping, path, problems_);
    hparams.resolve(checker);
  }

 private:
  void report_missing(const Field& field, const Origin& origin, const std::string& path,
                      const std::vector<std::string>& misspelt) {
    if (std::ranges::count(misspelt, field.name) > 0) {
      problems_.mark(path);
      return;
    }
    problems_.add(origin, path,
                  cat("missing; ", field.is_choice() ? "choose from " + join(field.registry->keys(), ", ")
                                                     : cat("add it. ", field.help)));
  }

  void read_field(const Field& field, const Node& node, const std::string& path) {
    switch (field.shape) {
      case Shape::value:
        field.read(node);
        check_limits(field.write(), field.options);
        break;
      case Shape::section:
        if (node.is_none() && field.options.optional) break;
        read_entry(field, "", node.is_none() ? Node{.origin = node.origin} : node, path);
        break;
      case Shape::choice:
      case Shape::choices: read_choices(field, node, path); break;
      case Shape::inert: break;
      case Shape::refused:
        if (!node.is_none() && !(node.is(Node::Kind::list) && node.children.empty())) throw BadValue(field.help);
        break;
    }
  }

  void read_choices(const Field& field, const Node& node, const std::string& path) {
    const std::string options = join(field.registry->keys(), ", ");
    if (node.is_none() || (node.is(Node::Kind::mapping) && node.children.empty())) {
      if (field.required) throw BadValue("nothing is chosen; choose from ", options);
      return;
    }
    if (!node.is(Node::Kind::mapping)) {
      throw BadValue("takes a name with its settings, not a list; write it like {name: {key: value}}");
    }
    if (field.shape == Shape::choice && node.children.size() > 1) {
      const auto stray =
          std::ranges::find_if(node.children, [&](const Node& entry) { return field.kind_of(entry.key) == nullptr; });
      if (stray != node.children.end()) {
        throw BadValue(stray->key, " is not one of ", options,
                       "; settings go under the chosen name, indented once more");
      }
      throw BadValue("takes one choice, but has ", node.children[0].key, " and ", node.children[1].key, "; remove one");
    }
    for (const Node& entry : node.children) {
      const std::string entry_path = dotted(path, entry.key);
      if (field.kind_of(entry.key) == nullptr) {
        problems_.add(entry.origin, entry_path, unknown_entry_message(*field.registry, entry.key));
      } else if (!entry.is(Node::Kind::scalar) || !entry.is_none()) {
        read_entry(field, entry.key, entry, entry_path);
      } else if (field.required) {
        throw BadValue("nothing is chosen; for the defaults write ", entry.key, ": {}");
      }
    }
  }

  void read_entry(const Field& field, const std::string& name, const Node& body, const std::string& path) {
    const auto& entry = field.selection->entries.emplace_back(name, field.kind_of(name)->make());
    read_object(*entry.hparams, body, path);
  }

  Problems& problems_;
};

const Node* child_of(const Node* node, std::string_view key) { return node != nullptr ? node->find(key) : nullptr; }

Node dump_field(const Field& field, const Node* written) {
  if (field.shape == Shape::value) return field.write();
  const auto& entries = field.selection->entries;
  if (entries.empty() && field.shape != Shape::choices) return {};
  if (field.shape == Shape::section) return dump_hparams(*entries[0].hparams, written);
  Node mapping = Node::of(Node::Kind::mapping);
  for (const auto& entry : entries) {
    mapping.set(entry.name, dump_hparams(*entry.hparams, child_of(written, entry.name)));
  }
  if (!field.options.is_sequence) return mapping;
  Node list = Node::of(Node::Kind::list);
  for (Node& entry : mapping.children) {
    list.children.emplace_back(Node::of(Node::Kind::mapping)).children.push_back(std::move(entry));
  }
  return list;
}

}  // namespace

void read_hparams(Hparams& hparams, const Node& mapping, Problems& problems) {
  Reader(problems).read_object(hparams, mapping, "");
}

Node dump_hparams(Hparams& hparams, const Node* written) {
  Node mapping = Node::of(Node::Kind::mapping, written != nullptr ? written->origin : Origin{});
  for (const Field& field : Fields(hparams)) {
    if (!field.has_value()) continue;
    const Node* source = child_of(written, field.name);
    Node& value = mapping.set(std::string(field.name), dump_field(field, source));
    if (source != nullptr) value.origin = source->origin;
  }
  return mapping;
}

std::string unknown_entry_message(const Registry& registry, std::string_view name) {
  const std::string_view key = name.substr(0, name.find('+'));
  for (const Refusal& refusal : registry.refusals) {
    if (std::ranges::count(refusal.names, key) > 0) return std::string(refusal.reason);
  }
  if (registry.kinds.empty()) return "unknown name; this release has none to choose from";
  return "unknown name; " + suggestion(key, registry.keys());
}

std::string limits_text(const FieldOptions& options) {
  std::vector<std::string> parts;
  if (options.min) parts.push_back(cat("at least ", *options.min));
  if (options.above) parts.push_back(cat("above ", *options.above));
  if (options.max) parts.push_back(cat("at most ", *options.max));
  if (options.below) parts.push_back(cat("below ", *options.below));
  return join(parts, " and ");
}

}  // namespace trainctl
