#include "config/codec.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/encoding.h"
#include "base/files.h"
#include "config/yaml_reader.h"

namespace trainctl {
namespace {

using Scalar = ValueType::Scalar;

template <class Number>
std::optional<Number> parse_number(std::string_view written) {
  std::string text(trim(written));
  if (text.starts_with('_')) return std::nullopt;
  std::erase(text, '_');
  const std::size_t start = text.starts_with('+') && !text.starts_with("+-") ? 1 : 0;
  Number value{};
  const auto [end, error] = std::from_chars(text.data() + start, text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

bool parse(const Node& node, std::type_identity<bool> /*type*/) {
  constexpr std::array<std::string_view, 6> yes = {"true", "t", "yes", "y", "on", "1"};
  constexpr std::array<std::string_view, 6> no = {"false", "f", "no", "n", "off", "0"};
  const std::string word = lower(node.text);
  if (std::ranges::count(yes, word) > 0) return true;
  if (std::ranges::count(no, word) > 0) return false;
  throw BadValue(node.description(), " is neither true nor false; write one of those");
}

double parse(const Node& node, std::type_identity<double> /*type*/) {
  const auto value = parse_number<double>(node.text);
  if (value && std::isfinite(*value)) return *value;
  throw BadValue(node.description(), " is not a finite number; write it like 0.001 or 1e-3");
}

std::int64_t parse(const Node& node, std::type_identity<std::int64_t> /*type*/) {
  if (const auto whole = parse_number<std::int64_t>(node.text)) return *whole;
  const auto value = parse_number<double>(node.text);
  if (value && *value == std::floor(*value) && std::abs(*value) < 0x1p53) return static_cast<std::int64_t>(*value);
  throw BadValue(node.description(), " is not a whole number; write it like 128");
}

std::string parse(const Node& node, std::type_identity<std::string> /*type*/) { return node.text; }

/// Replaces a leading `~` and `{recipe_dir}`, passing what they stand for through `escape`.
std::string expand_folders(const Node& node, std::string (*escape)(const std::string&)) {
  if (node.text.empty()) throw BadValue("the text is empty; write a name");
  std::string text = node.text;
  if (text == "~" || text.starts_with("~/")) text = escape(expand_home("~")) + text.substr(1);
  if (!node.origin.is_file()) return text;
  const fs::path folder = fs::absolute(node.origin.source).lexically_normal().parent_path();
  return replace_all(text, "{recipe_dir}", escape(folder));
}

fs::path parse(const Node& node, std::type_identity<fs::path> /*type*/) {
  return expand_folders(node, [](const std::string& folder) { return folder; });
}

NameTemplate parse(const Node& node, std::type_identity<NameTemplate> /*type*/) {
  return NameTemplate(
      expand_folders(node, [](const std::string& folder) { return NameTemplate::literal(folder).str(); }));
}

template <class T>
T parse(const Node& node, std::type_identity<T> /*type*/) {
  return T::parse(node.text);
}

Node to_node(bool value) { return Node::scalar(value ? "true" : "false"); }
Node to_node(std::int64_t value) { return Node::scalar(cat(value)); }
Node to_node(const std::string& value) { return Node::string(value); }
Node to_node(const fs::path& value) { return Node::string(value); }
Node to_node(const auto& value) { return Node::string(value.str()); }

/// With a point, because YAML 1.1 reads 1e-08 as text.
Node to_node(double value) {
  std::string text = shortest(value);
  if (text.find('.') == std::string::npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return Node::scalar(text);
}

void require_scalar(const Node& node) {
  if (node.is(Node::Kind::null)) throw BadValue("has no value; write one, or remove the key");
  if (!node.is(Node::Kind::scalar)) {
    throw BadValue("takes a single value, not ", node.description(),
                   "; if this is text that starts with a bracket, put it in quotes");
  }
  if (!is_utf8(node.text)) {
    throw BadValue("the text is not UTF-8; rename what it refers to, or change the shell's encoding");
  }
}

}  // namespace

template <class T, Scalar Kind>
T ScalarCodec<T, Kind>::read(const Node& node) {
  require_scalar(node);
  return parse(node, std::type_identity<T>{});
}

template <class T, Scalar Kind>
Node ScalarCodec<T, Kind>::write(const T& value) {
  return to_node(value);
}

template struct ScalarCodec<bool, Scalar::boolean>;
template struct ScalarCodec<std::int64_t, Scalar::integer>;
template struct ScalarCodec<double, Scalar::number>;
template struct ScalarCodec<std::string, Scalar::text>;
template struct ScalarCodec<fs::path, Scalar::path>;
template struct ScalarCodec<NameTemplate, Scalar::name_template>;
template struct ScalarCodec<Time, Scalar::time>;
template struct ScalarCodec<WallTime, Scalar::wall_time>;
template struct ScalarCodec<Interval, Scalar::interval>;

std::size_t read_name(const Node& node, std::span<const std::string_view> names) {
  require_scalar(node);
  const auto name = std::ranges::find(names, lower(node.text), lower);
  if (name != names.end()) return static_cast<std::size_t>(name - names.begin());
  const std::vector<std::string> candidates(names.begin(), names.end());
  throw BadValue(node.description(), " is not an option; ", suggestion(node.text, candidates));
}

ValueType Codec<Node>::type() { return {.scalar = Scalar::mapping}; }

Node Codec<Node>::read(const Node& node) {
  if (node.is_none()) return Node::of(Node::Kind::mapping);
  Problems problems;
  Node mapping = node.is(Node::Kind::scalar) ? parse_yaml(node.text, {}, problems) : node;
  if (!mapping.is(Node::Kind::mapping)) {
    throw BadValue("takes a mapping, not ", node.description(), "; write it like {a: 1}");
  }
  return mapping;
}

}  // namespace trainctl
