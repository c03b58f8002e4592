#include "text/jinja/arguments.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/python_strings.h"

namespace trainctl::jinja {

std::optional<Value> Arguments::take_if_given(std::string_view name) {
  if (has_positional()) return positional_[taken_++];
  Budget::spend_steps(named_.size());
  const auto found = std::ranges::find_if(named_, [&](const auto& entry) { return entry.first.view() == name; });
  if (name.empty() || found == named_.end()) return std::nullopt;
  Value value = std::move(found->second);
  named_.erase(found);
  return value;
}

Value Arguments::take(std::string_view name) {
  std::optional<Value> value = take_if_given(name);
  if (!value) throw BadValue("a call lacks ", name.empty() ? "an argument" : cat("the argument `", name, '`'));
  return *std::move(value);
}

std::optional<Value> Arguments::take_unless_none(std::string_view name) {
  std::optional<Value> value = take_if_given(name);
  if (value && value->is(Type::none)) value.reset();
  return value;
}

void Arguments::finish(std::string_view callee) const {
  if (has_positional()) throw BadValue('`', callee, "` does not take ", positional_.size(), " arguments here");
  if (named_.empty()) return;
  throw BadValue('`', callee, "` does not take the argument `", characters_between(named_[0].first.view(), 0, 60), '`');
}

}  // namespace trainctl::jinja
