#pragma once

#include <optional>

#include "base/error.h"
#include "config/codec.h"
#include "core/model_needs.h"

namespace trainctl {

/// The key `task` of a data set.
enum class Task : std::uint8_t { classification, regression };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<Task> = {"classification", "regression"};

/// For `table` and `text`, whose files may well be those that `tagged_text` reads.
inline void refuse_tags(const ModelNeeds& needs) {
  if (needs.targets != TargetKind::tags) return;
  throw BadKey("", "gives no tags of words, which token_classification needs; read the file with tagged_text");
}

/// The data's own key, or else what the objective asks for. Nothing if the targets are to show it.
inline std::optional<Task> task_for(std::optional<Task> written, const ModelNeeds& needs) {
  if (written || !needs.targets) return written;
  return needs.targets == TargetKind::values ? Task::regression : Task::classification;
}

/// Throws if a recipe names another task than the one that the model was trained for.
inline void require_same_task(std::optional<Task> task, const TargetInfo& fitted) {
  if (!task || (task == Task::classification) == fitted.has_classes()) return;
  throw BadKey("task", "the model is trained for ", fitted.has_classes() ? "classification" : "regression",
               "; leave it out, or give the model a new head with load_ignore_keys");
}

}  // namespace trainctl
