#pragma once

#include "text/jinja/value.h"

namespace trainctl::jinja {

/// The variable `loop`. As in Jinja, the condition in `for x in xs if condition` is tested only when an item is needed,
/// so it sees what the body has changed in a namespace.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  /// An empty condition takes every item.
  Loop(Items candidates, Condition condition);

  /// Moves to the next item, if there is one.
  bool advance();
  const Value& item() const { return accepted_[count_ - 1]; }
  Value attribute(const Value& name);

  /// Lets go of the items. They may hold other loops, and a long chain of those would be freed by a deep recursion.
  void finish();

 private:
  bool has_at_least(std::size_t count);

  Items candidates_;
  Condition condition_;
  std::size_t tested_ = 0;
  Items accepted_;
  std::size_t count_ = 0;  ///< Of items that the body has been given.
  bool is_testing_ = false;
};

}  // namespace trainctl::jinja
