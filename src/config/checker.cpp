#include "config/checker.h"

namespace trainctl {

bool Checker::given(std::string_view key) const {
  const auto [node, found] = written_.nearest(key);
  return found && !node->origin.is_default();
}

void Checker::report(std::string_view key, std::string message) {
  if (is_valid(key)) problems_.add(written_.nearest(key).first->origin, dotted(path_, key), std::move(message));
}

}  // namespace trainctl
