#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainctl {

/// Where a value was written: a file and line, a command-line argument or a variable. Empty for a default.
struct Origin {
  std::string source;
  int line = 0;

  bool is_file() const { return line > 0; }
  bool is_default() const { return source.empty(); }
  std::string str() const;
};

/// A YAML value whose scalars are still text: the field that reads one decides what it means. Order is kept.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, mapping };

  Kind kind = Kind::null;
  std::string key;  ///< Its name in the mapping that holds it.
  std::string text;
  bool is_text = false;   ///< A scalar that is not a number or a boolean, whatever it looks like.
  bool was_list = false;  ///< A mapping of choices that was written as a list.
  std::vector<Node> children;
  Origin origin;

  static Node scalar(std::string text, Origin origin = {});
  static Node string(std::string text, Origin origin = {});
  static Node of(Kind kind, Origin origin = {});

  bool is(Kind other) const { return kind == other; }
  /// Null, empty text or the word None.
  bool is_none() const;
  /// "a list", "a mapping", or the scalar in quotes.
  std::string description() const;

  const Node* find(std::string_view name) const;
  Node* find(std::string_view name);
  /// The value at a dotted path, or else the nearest one above it, and whether it is the one asked for.
  std::pair<const Node*, bool> nearest(std::string_view path) const;
  /// Replaces the child of that name in place, or adds one at the end.
  Node& set(std::string name, Node value);
  bool erase(std::string_view name);
};

/// `a.b` from `a` and `b`; just `b` at the top.
std::string dotted(std::string_view path, std::string_view key);

}  // namespace trainctl
