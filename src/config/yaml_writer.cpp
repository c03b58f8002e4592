#include "config/yaml_writer.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"

namespace trainctl {
namespace {

/// Whether every YAML reader takes `text`, without quotes, for this same text.
bool is_plain_text(std::string_view text) {
  constexpr std::array<std::string_view, 10> keywords = {"true", "false", "yes",  "no",   "on",
                                                         "off",  "null",  ".inf", ".nan", "..."};
  const auto is_safe = [](unsigned char character) {
    return std::isalnum(character) != 0 ||
           std::string_view("_-+./").find(static_cast<char>(character)) != std::string_view::npos;
  };
  if (text.empty() || !std::ranges::all_of(text, is_safe) || std::ranges::count(keywords, lower(text)) > 0) {
    return false;
  }
  if (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/' || text == "." ||
      text.starts_with("./")) {
    return true;
  }
  const bool is_time = text.ends_with("ep") || text.ends_with("ba") || text.ends_with("sp") || text.ends_with("tok") ||
                       text.ends_with("dur");
  return is_time && std::isdigit(static_cast<unsigned char>(text[0])) != 0 && !text.starts_with("0x");
}

std::string text_to_yaml(const std::string& text) { return is_plain_text(text) ? text : in_quotes(text); }

bool is_list_of_mappings(const Node& node) {
  return node.is(Node::Kind::list) && !node.children.empty() &&
         std::ranges::all_of(node.children,
                             [](const Node& item) { return item.is(Node::Kind::mapping) && !item.children.empty(); });
}

void write_block(const Node& mapping, std::size_t indent, bool with_origins, std::string& out) {
  constexpr std::size_t comment_column = 44;
  for (const Node& child : mapping.children) {
    std::string line = cat(std::string(indent, ' '), text_to_yaml(child.key), ':');
    const bool opens_block = (child.is(Node::Kind::mapping) && !child.children.empty()) || is_list_of_mappings(child);
    if (!opens_block) line += ' ' + to_flow_yaml(child);
    if (with_origins && !opens_block) {
      line.resize(std::max(line.size(), comment_column), ' ');
      line += "  # " + replace_all(child.origin.str(), "\n", " ");
    }
    out += line + '\n';
    if (!opens_block) continue;
    if (child.is(Node::Kind::mapping)) {
      write_block(child, indent + 2, with_origins, out);
      continue;
    }
    for (const Node& item : child.children) {
      const std::size_t dash = out.size() + indent + 2;
      write_block(item, indent + 4, with_origins, out);
      out[dash] = '-';
    }
  }
}

}  // namespace

std::string to_yaml(const Node& mapping, bool with_origins) {
  std::string out;
  write_block(mapping, 0, with_origins, out);
  return out;
}

std::string to_flow_yaml(const Node& node) {
  if (node.is(Node::Kind::null)) return "null";
  if (node.is(Node::Kind::scalar)) return node.is_text ? text_to_yaml(node.text) : node.text;
  const bool is_list = node.is(Node::Kind::list);
  std::vector<std::string> items;
  items.reserve(node.children.size());
  for (const Node& child : node.children) {
    items.push_back((is_list ? "" : text_to_yaml(child.key) + ": ") + to_flow_yaml(child));
  }
  return cat(is_list ? '[' : '{', join(items, ", "), is_list ? ']' : '}');
}

}  // namespace trainctl
