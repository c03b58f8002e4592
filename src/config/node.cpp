#include "config/node.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace trainctl {

std::string Origin::str() const {
  if (is_default()) return "default";
  return is_file() ? cat(source, ':', line) : source;
}

Node Node::scalar(std::string text, Origin origin) {
  return {.kind = Kind::scalar, .text = std::move(text), .origin = std::move(origin)};
}

Node Node::string(std::string text, Origin origin) {
  return {.kind = Kind::scalar, .text = std::move(text), .is_text = true, .origin = std::move(origin)};
}

Node Node::of(Kind kind, Origin origin) { return {.kind = kind, .origin = std::move(origin)}; }

bool Node::is_none() const { return is(Kind::null) || (is(Kind::scalar) && (text.empty() || lower(text) == "none")); }

std::string Node::description() const {
  if (is(Kind::scalar)) return in_quotes(text);
  if (is(Kind::null)) return "no value";
  return is(Kind::list) ? "a list" : "a mapping";
}

const Node* Node::find(std::string_view name) const {
  const auto child = std::ranges::find(children, name, &Node::key);
  return is(Kind::mapping) && child != children.end() ? &*child : nullptr;
}

Node* Node::find(std::string_view name) { return const_cast<Node*>(std::as_const(*this).find(name)); }

std::pair<const Node*, bool> Node::nearest(std::string_view path) const {
  const Node* node = this;
  for (const std::string& part : split(path, ".")) {
    const Node* child = node->find(part);
    if (child == nullptr) return {node, false};
    node = child;
  }
  return {node, true};
}

Node& Node::set(std::string name, Node value) {
  Node* child = find(name);
  if (child == nullptr) child = &children.emplace_back();
  value.key = std::move(name);
  *child = std::move(value);
  return *child;
}

bool Node::erase(std::string_view name) {
  return std::erase_if(children, [&](const Node& child) { return child.key == name; }) > 0;
}

std::string dotted(std::string_view path, std::string_view key) {
  return cat(path, path.empty() || key.empty() ? "" : ".", key);
}

}  // namespace trainctl
