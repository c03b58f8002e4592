#pragma once

#include "base/error.h"
#include "core/data_info.h"

namespace trainctl {

enum class Task : std::uint8_t { classification, regression };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<Task> = {"classification", "regression"};

/// Throws if a recipe names another task than the one that the model was trained for.
inline void require_same_task(std::optional<Task> task, const DataInfo& fitted) {
  if (!task || (task == Task::classification) == fitted.has_classes()) return;
  throw BadKey("task", "the model is trained on ", fitted.has_classes() ? "classes" : "values",
               "; leave it out, or give the model a new head with load_ignore_keys");
}

}  // namespace trainctl
