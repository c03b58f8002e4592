#pragma once

#include <utility>

#include "text/jinja/value.h"

namespace trainctl::jinja {

/// The arguments of a call. The callee takes its parameters in order, each by position or else by name.
class Arguments {
 public:
  Arguments() = default;
  Arguments(Items positional, Entries named) : positional_(std::move(positional)), named_(std::move(named)) {}

  /// An empty `name` is a parameter that has only a position.
  std::optional<Value> take_if_given(std::string_view name = "");
  Value take(std::string_view name = "");
  Value take_or(std::string_view name, const Value& otherwise) { return take_if_given(name).value_or(otherwise); }
  /// Empty also if it is given as none.
  std::optional<Value> take_unless_none(std::string_view name = "");
  bool take_flag(std::string_view name) { return is_true(take_or(name, Value::none())); }
  Entries take_named() { return std::exchange(named_, {}); }
  Arguments take_rest() { return std::exchange(*this, {}); }

  bool has_positional() const { return taken_ < positional_.size(); }
  std::size_t size() const { return positional_.size() + named_.size(); }
  /// Throws if any is left.
  void finish(std::string_view callee) const;

 private:
  Items positional_;
  std::size_t taken_ = 0;
  Entries named_;
};

}  // namespace trainctl::jinja
