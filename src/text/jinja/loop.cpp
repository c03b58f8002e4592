#include "text/jinja/loop.h"

#include <limits>

#include "base/error.h"

namespace trainctl::jinja {

Loop::Loop(Items candidates, Condition condition) : condition_(std::move(condition)) {
  (condition_ ? candidates_ : accepted_) = std::move(candidates);
}

bool Loop::advance() {
  if (!has_at_least(count_ + 1)) return false;
  ++count_;
  return true;
}

Value Loop::attribute(const Value& name) {
  if (count_ == 0 || is_testing_) throw BadValue("using `loop` outside its body is not implemented");
  const std::string_view key = name.view();
  const auto index = static_cast<std::int64_t>(count_);
  if (key == "index0") return Value::integer(index - 1);
  if (key == "index") return Value::integer(index);
  if (key == "first") return Value::boolean(count_ == 1);
  if (key == "last") return Value::boolean(!has_at_least(count_ + 1));
  if (key == "previtem") return count_ > 1 ? accepted_[count_ - 2] : Value::undefined(name);
  if (key == "nextitem") return has_at_least(count_ + 1) ? accepted_[count_] : Value::undefined(name);
  if (key == "depth") return Value::integer(1);
  if (key == "depth0") return Value::integer(0);
  if (key == "cycle" || key == "changed") return Value::method();
  if (!is_among(key, {"length", "revindex", "revindex0"})) return Value::undefined(name);
  has_at_least(std::numeric_limits<std::size_t>::max());
  const std::int64_t length = std::ssize(accepted_);
  if (key == "length") return Value::integer(length);
  return Value::integer(key == "revindex" ? length - index + 1 : length - index);
}

void Loop::finish() { *this = Loop({}, {}); }

bool Loop::has_at_least(std::size_t count) {
  is_testing_ = true;
  for (; accepted_.size() < count && tested_ < candidates_.size(); ++tested_) {
    if (condition_(candidates_[tested_])) accepted_.push_back(candidates_[tested_]);
  }
  is_testing_ = false;
  return accepted_.size() >= count;
}

}  // namespace trainctl::jinja
