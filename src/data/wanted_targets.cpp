#include "data/wanted_targets.h"

#include <algorithm>

#include "base/error.h"
#include "io/tabular/name_index.h"

namespace trainctl {

std::vector<std::string> with_targets_of_heads(std::vector<std::string> names, const ModelNeeds& needs) {
  for (const WantedTarget& head : needs.heads) {
    if (!head.name.empty() && !NameIndex(names).find(head.name)) names.push_back(head.name);
  }
  return names;
}

const WantedTarget* head_for(const std::string& target, const ModelNeeds& needs) {
  const auto found = std::ranges::find_if(
      needs.heads, [&](const WantedTarget& head) { return head.name.empty() || folded(head.name) == folded(target); });
  return found == needs.heads.end() ? nullptr : &*found;
}

const WantedInput* input_for(const std::string& target, bool is_only, const ModelNeeds& needs) {
  if (!needs.takes_named_targets) return nullptr;
  auto found = std::ranges::find_if(needs.inputs,
                                    [&](const WantedInput& input) { return folded(input.name) == folded(target); });
  if (found == needs.inputs.end() && is_only) found = std::ranges::find_if(needs.inputs, &WantedInput::is_target);
  return found == needs.inputs.end() ? nullptr : &*found;
}

bool wants_unnamed_target(const ModelNeeds& needs) {
  return std::ranges::any_of(needs.inputs, &WantedInput::is_target) ||
         std::ranges::any_of(needs.heads, [](const WantedTarget& head) { return head.name.empty(); });
}

void note_positive_class(TargetInfo& part, std::int64_t samples, std::int64_t of_second_class) {
  part.notation["positive_class"] = 2 * of_second_class > samples ? "0" : "1";
}

void require_fitted_targets(const std::vector<std::string>& names, const TargetInfo& fitted, const std::string& key) {
  for (const std::string& name : names) {
    if (NameIndex(fitted.columns).find(name)) continue;
    throw BadKey(key, "the model has no target ", name, ", only ",
                 fitted.columns.empty() ? "inputs" : few_of(fitted.columns, 12),
                 "; leave it out, or train a new head with load_ignore_keys");
  }
}

}  // namespace trainctl
