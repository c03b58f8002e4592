#include "objectives/objective_hparams.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "data/target_reader.h"
#include "objectives/multi_head_hparams.h"

namespace trainctl {
namespace {

const ObjectiveHparams& objective_of(const Selection::Entry& entry) {
  return static_cast<const ObjectiveHparams&>(*entry.hparams);
}

const std::vector<Selection::Entry>& default_objectives() {
  static const std::vector<Selection::Entry> entries = [] {
    std::vector<Selection::Entry> all;
    for (const Kind& kind : ObjectiveHparams::registry().kinds) all.push_back({std::string(kind.key), kind.make()});
    return all;
  }();
  return entries;
}

std::string_view targets_text(const TargetInfo& target) {
  switch (target.kind) {
    case TargetKind::classes: return "one class a target";
    case TargetKind::values: return "numbers to predict";
    case TargetKind::next_tokens: return "the next tokens of running text";
    case TargetKind::masked_tokens: return "masked tokens";
    case TargetKind::tags: return "a tag for each word";
    case TargetKind::matches: return "texts that belong together";
    case TargetKind::masks: return "a mask for each image";
    case TargetKind::boxes: return "boxes in images";
    case TargetKind::named: return target.parts.empty() ? "no targets" : "several targets";
  }
  return "";
}

}  // namespace

ObjectiveChoice::ObjectiveChoice(const Choice<ObjectiveHparams>& named, std::optional<TargetKind> of_model)
    : entries_(named.entries), is_named_(named) {
  if (is_named_) {
    if (named->can_be_head()) for_each_target_ = head_for_each_target(entries_[0]);
    return;
  }
  entries_ = default_objectives();
  if (!of_model) return;
  std::erase_if(entries_, [&](const Selection::Entry& entry) { return objective_of(entry).targets() != *of_model; });
  is_the_models_ = true;
}

void ObjectiveChoice::adjust(ModelNeeds& needs) const {
  if (is_named_) {
    const TargetInfo wanted{.kind = objective_of(entries_[0]).targets()};
    if (!objective_of(entries_[0]).follows_data()) needs.targets = wanted.kind;
    needs.takes_named_targets = wanted.is_named();
    if (wanted.has_tokens()) needs.token_targets = wanted.kind;
    objective_of(entries_[0]).adjust(needs);
  }
  needs.target_reader = [*this](TargetRequest request) -> std::shared_ptr<const TargetReader> {
    request.is_named = is_named_ || request.fitted != nullptr;
    for (const Selection::Entry& entry : entries_) {
      if (request.fitted != nullptr && request.fitted->objective != entry.name) continue;
      if (auto reader = objective_of(entry).target_reader(request)) return reader;
    }
    return nullptr;
  };
}

std::vector<const ObjectiveHparams*> ObjectiveChoice::candidates() const {
  std::vector<const ObjectiveHparams*> all;
  all.reserve(entries_.size());
  for (const Selection::Entry& entry : entries_) all.push_back(&objective_of(entry));
  return all;
}

const Selection::Entry& ObjectiveChoice::entry_for(const TargetInfo& target) const {
  if (entries_.size() == 1) return entries_[0];
  const auto found = std::ranges::find_if(entries_, [&](const Selection::Entry& entry) {
    return target.objective.empty() ? objective_of(entry).targets() == target.kind : entry.name == target.objective;
  });
  if (found != entries_.end()) return *found;
  if (is_the_models_) return entries_[0];
  throw Error(ExitCode::bad_data, "the checkpoint's objective: ", target.objective, " is unknown; update trainctl");
}

const ObjectiveHparams& ObjectiveChoice::for_targets(const TargetInfo& target) const {
  const Selection::Entry& entry = entry_for(target);
  const ObjectiveHparams& objective = objective_of(entry);
  if (target.is_named() && !target.parts.empty() && for_each_target_) return *for_each_target_;
  if (objective.follows_data()) {
    objective.require_targets(target);
    return objective;
  }
  const bool is_of_another = !target.objective.empty() && target.objective != entry.name;
  if (is_named_ && is_of_another && target.has_tokens()) {
    throw BadKey("", "does not suit the data, whose fields are for ", target.objective,
                 "; write that, or name the answers to learn in completion_field");
  }
  if (is_named_ && is_of_another && !target.is_dense()) {
    throw BadKey("", "the checkpoint is trained for ", target.objective,
                 "; write that, or give the model a new head with load_ignore_keys");
  }
  // Arrays of ids have no sign of being tokens.
  const bool may_be_tokens = target.kind == TargetKind::classes && !target.shape.empty();
  const bool wants_tokens = TargetInfo{.kind = objective.targets()}.has_tokens();
  const bool may_be_masks = objective.targets() == TargetKind::masks && may_be_tokens && target.shape.size() == 2;
  if (is_named_ && objective.targets() != target.kind && !(wants_tokens && may_be_tokens) && !may_be_masks) {
    throw BadKey("", "does not suit the data, which gives ", targets_text(target),
                 "; remove this key, or change the data");
  }
  objective.require_targets(target);
  return objective;
}

std::string ObjectiveChoice::key_for(const TargetInfo& target) const { return entry_for(target).name; }

}  // namespace trainctl
