#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/codec.h"

namespace trainctl {

class Checker;
class Fields;

/// A struct of settings. Parsing, overrides, help, the schema and the dump all work from its `describe`.
struct Hparams {
  virtual ~Hparams() = default;
  /// Gives each member its name, help and limits.
  virtual void describe(Fields& f) = 0;
  /// Runs once the members are read: checks them against each other, and fills in defaults that depend on others.
  virtual void resolve(Checker& /*check*/) {}
};

/// An Hparams type as a registry lists it.
struct Kind {
  std::string_view key;
  std::string_view summary;
  std::size_t size;
  Hparams* (*construct)(void* storage);

  std::unique_ptr<Hparams> make() const { return std::unique_ptr<Hparams>(construct(::operator new(size))); }
};

template <class T>
constexpr Kind kind(std::string_view key = T::key, std::string_view summary = T::summary) {
  return {key, summary, sizeof(T), [](void* storage) -> Hparams* { return new (storage) T; }};
}

/// A name that is known but not supported, and what to do instead.
struct Refusal {
  std::vector<std::string_view> names;
  std::string_view reason;
};

struct Registry {
  std::vector<Kind> kinds;
  std::vector<Refusal> refusals;

  const Kind* find(std::string_view key) const;
  std::vector<std::string> keys() const;
};

/// The entries that a recipe picked from a registry.
struct Selection {
  struct Entry {
    std::string name;  ///< The registry key, and `+label` if there is one.
    std::shared_ptr<Hparams> hparams;
  };
  std::vector<Entry> entries;
};

/// At most one entry. `Base::registry()` lists the options.
template <class Base>
struct Choice : Selection {
  explicit operator bool() const { return !entries.empty(); }
  Base& operator*() const { return static_cast<Base&>(*entries.at(0).hparams); }
  Base* operator->() const { return &**this; }
  const std::string& key() const { return entries.at(0).name; }
};

/// Any number of entries, in the order written.
template <class Base>
struct Choices : Selection {
  std::vector<Base*> all() const {
    std::vector<Base*> items;
    items.reserve(entries.size());
    for (const Entry& entry : entries) items.push_back(static_cast<Base*>(entry.hparams.get()));
    return items;
  }
};

/// Keys nested under one name. An optional section is empty until the recipe mentions it.
template <class T>
struct Section : Choice<T> {};

struct FieldOptions {
  std::optional<double> min;
  std::optional<double> above;
  std::optional<double> max;
  std::optional<double> below;
  /// For a choice, the YAML that stands in when the recipe picks nothing.
  std::string_view fallback;
  /// Whether a section may be absent altogether.
  bool optional = false;
  /// Whether overrides must spell out the path to the keys inside.
  bool full_paths_only = false;
  /// Whether this key's value may stand for the whole mapping that holds it: `dropout: 0.1`.
  bool is_shorthand = false;
  /// For choices whose order is their meaning. They are written back as a list, which no YAML tool sorts.
  bool is_sequence = false;
  /// For choices, the name of a list item that holds only settings.
  std::string_view implied_entry;
  /// The release that added the key. A suffix on the command line goes to the oldest key that has it.
  int since = 1;
};

/// What is known about a key without an object to hold its value.
struct FieldInfo {
  enum class Shape : std::uint8_t { value, section, choice, choices, refused, inert };

  std::string_view name;
  std::string_view help;
  Shape shape = Shape::value;
  bool required = false;
  FieldOptions options;
  ValueType type;
  const Registry* registry = nullptr;  ///< A section's has one kind.

  bool has_value() const { return shape != Shape::refused && shape != Shape::inert; }
  bool is_choice() const { return shape == Shape::choice || shape == Shape::choices; }
  /// The kind that reads the entry called `entry`, or null.
  const Kind* kind_of(std::string_view entry) const;
};

/// A key bound to a member.
struct Field : FieldInfo {
  std::span<const std::byte> member;
  std::function<void(const Node&)> read;
  std::function<Node()> write;
  Selection* selection = nullptr;
};

class Fields {
 public:
  explicit Fields(Hparams& hparams) { hparams.describe(*this); }

  template <class T>
  void operator()(std::string_view name, T& member, std::string_view help, const FieldOptions& options = {}) {
    Field& field = add(name, help, options);
    field.member = std::as_bytes(std::span(&member, 1));
    bind(field, member);
  }

  template <class T>
  void required(std::string_view name, T& member, std::string_view help, const FieldOptions& options = {}) {
    (*this)(name, member, help, options);
    fields_.back().required = true;
  }

  /// Keys that give an error with `reason`, unless their value is empty.
  void refuse(std::initializer_list<std::string_view> names, std::string_view reason);

  /// Keys of another program that mean nothing here. They take any value, and the manual lists them.
  void ignore(std::initializer_list<std::string_view> names);

  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  const Field* find(std::string_view name) const;
  /// The keys that can be set.
  std::vector<std::string> names() const;

 private:
  Field& add(std::string_view name, std::string_view help, const FieldOptions& options);
  static void bind_selection(Field& field, Field::Shape shape, const Registry& registry, Selection& member);

  template <class T>
  static void bind(Field& field, T& member) {
    field.type = Codec<T>::type();
    field.read = [&member](const Node& node) { member = Codec<T>::read(node); };
    field.write = [&member] { return Codec<T>::write(member); };
  }
  template <class Base>
  static void bind(Field& field, Choice<Base>& member) {
    bind_selection(field, Field::Shape::choice, Base::registry(), member);
  }
  template <class Base>
  static void bind(Field& field, Choices<Base>& member) {
    bind_selection(field, Field::Shape::choices, Base::registry(), member);
  }
  template <class T>
  static void bind(Field& field, Section<T>& member) {
    static const Registry registry{.kinds = {kind<T>("", "")}};
    bind_selection(field, Field::Shape::section, registry, member);
  }

  std::vector<Field> fields_;
};

/// A kind's fields, bound to an object that holds the defaults.
struct Defaults {
  explicit Defaults(const Kind& kind) : object(kind.make()), fields(*object) {}

  std::unique_ptr<Hparams> object;
  Fields fields;
};

}  // namespace trainctl
