#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/name_template.h"
#include "base/time.h"
#include "config/node.h"

namespace trainctl {

/// What a key holds, for help, the schema and the command line.
struct ValueType {
  enum class Scalar : std::uint8_t {
    boolean,
    integer,
    number,
    text,
    path,
    name_template,
    time,
    wall_time,
    interval,
    name,
    mapping,
    any
  };

  Scalar scalar = Scalar::text;
  std::span<const std::string_view> names;  ///< For an enum.
  bool is_list = false;
  bool is_optional = false;
};

/// Converts between a member's type and YAML. `read` throws BadValue.
template <class T>
struct Codec;

template <class T, ValueType::Scalar Kind>
struct ScalarCodec {
  static ValueType type() { return {.scalar = Kind}; }
  static T read(const Node& node);
  static Node write(const T& value);
};

template <>
struct Codec<bool> : ScalarCodec<bool, ValueType::Scalar::boolean> {};
template <>
struct Codec<std::int64_t> : ScalarCodec<std::int64_t, ValueType::Scalar::integer> {};
template <>
struct Codec<double> : ScalarCodec<double, ValueType::Scalar::number> {};
template <>
struct Codec<std::string> : ScalarCodec<std::string, ValueType::Scalar::text> {};
template <>
struct Codec<std::filesystem::path> : ScalarCodec<std::filesystem::path, ValueType::Scalar::path> {};
template <>
struct Codec<NameTemplate> : ScalarCodec<NameTemplate, ValueType::Scalar::name_template> {};
template <>
struct Codec<Time> : ScalarCodec<Time, ValueType::Scalar::time> {};
template <>
struct Codec<WallTime> : ScalarCodec<WallTime, ValueType::Scalar::wall_time> {};
template <>
struct Codec<Interval> : ScalarCodec<Interval, ValueType::Scalar::interval> {};

/// An enum's names, in the order of its values. Specialise it beside the enum.
template <class Enum>
inline constexpr std::nullptr_t enum_names = nullptr;

std::size_t read_name(const Node& node, std::span<const std::string_view> names);

template <class Enum>
struct EnumCodec {
  static ValueType type() { return {.scalar = ValueType::Scalar::name, .names = enum_names<Enum>}; }
  static Enum read(const Node& node) { return static_cast<Enum>(read_name(node, enum_names<Enum>)); }
  static Node write(Enum value) {
    return Node::string(std::string(enum_names<Enum>.at(static_cast<std::size_t>(value))));
  }
};

template <class Enum>
  requires std::is_enum_v<Enum>
struct Codec<Enum> : EnumCodec<Enum> {};

template <class T>
struct Codec<std::optional<T>> {
  static ValueType type() {
    ValueType type = Codec<T>::type();
    type.is_optional = true;
    return type;
  }
  static std::optional<T> read(const Node& node) {
    const bool holds_none = node.is(Node::Kind::list) && node.children.size() == 1 && node.children[0].is_none();
    if (node.is_none() || holds_none) return std::nullopt;
    return Codec<T>::read(node);
  }
  static Node write(const std::optional<T>& value) { return value ? Codec<T>::write(*value) : Node{}; }
};

template <class T>
struct Codec<std::vector<T>> {
  static ValueType type() {
    ValueType type = Codec<T>::type();
    type.is_list = true;
    return type;
  }
  static std::vector<T> read(const Node& node) {
    if (node.is(Node::Kind::scalar) || node.is(Node::Kind::null)) return {Codec<T>::read(node)};
    std::vector<T> items;
    items.reserve(node.children.size());
    for (const Node& child : node.children) items.push_back(Codec<T>::read(child));
    return items;
  }
  static Node write(const std::vector<T>& items) {
    Node list = Node::of(Node::Kind::list);
    for (const T& item : items) list.children.push_back(Codec<T>::write(item));
    return list;
  }
};

/// A free-form key: any mapping, or text that holds one as JSON.
template <>
struct Codec<Node> {
  static ValueType type();
  static Node read(const Node& node);
  static Node write(const Node& mapping) { return mapping; }
};

}  // namespace trainctl
