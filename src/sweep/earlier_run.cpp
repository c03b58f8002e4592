#include "sweep/earlier_run.h"

#include <algorithm>

#include "base/log.h"
#include "io/files/digest.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

[[noreturn]] void refuse(const Recipe& recipe, std::string_view difference) {
  throw Error(ExitCode::bad_recipe, recipe.folder(), ": holds a run with ", difference,
              "; choose another output_dir or run_name");
}

/// Returns whether the run that is there is shorter.
bool require_same_settings(const Recipe& recipe) {
  const fs::path file = RunFolder::recipe_file(recipe.folder());
  if (!path_exists(file)) return false;
  const Recipe earlier({.files = {file}});
  if (earlier->max_duration.unit != recipe->max_duration.unit) refuse(recipe, "max_duration in another unit");
  if (earlier->max_duration.amount > recipe->max_duration.amount) refuse(recipe, "a longer max_duration");
  if (earlier.fingerprint() != recipe.fingerprint()) refuse(recipe, "other settings");
  if (earlier->can_resume() && !recipe->can_resume()) refuse(recipe, "whole checkpoints, which this one would replace");
  return earlier->max_duration.amount < recipe->max_duration.amount;
}

bool has_schedule_in_dur(const Recipe& recipe) {
  return std::ranges::any_of(recipe.settings(), [](const Setting& setting) {
    return (setting.path.starts_with("schedulers.") || setting.path.starts_with("algorithms.")) &&
           setting.type.scalar == ValueType::Scalar::time && setting.text().find("dur") != std::string::npos;
  });
}

void start_new_run(const Recipe& recipe, std::string_view difference, std::string_view suffix) {
  if (recipe.run_name_quotes_keys()) refuse(recipe, difference);
  const fs::path earlier = recipe.folder();
  recipe.set_run_name(cat(recipe.run_name(), '_', suffix));
  if (!path_exists(recipe.folder())) log::info(earlier, ": holds a run with ", difference, ", so a new one is made");
}

/// All the settings that can change what the data sets hold.
std::string data_settings(const Recipe& recipe) {
  std::string text;
  for (const Setting& setting : recipe.settings()) {
    const auto is_under = [&](std::string_view start) { return setting.path.starts_with(start); };
    constexpr std::array starts = {"train_dataset", "val_dataset", "val_group", "val_time",   "evaluators",
                                   "datadir",       "load_",       "model",     "algorithms", "gaudi_config"};
    if (std::ranges::any_of(starts, is_under)) text += cat(setting.path, '=', setting.text(), '\n');
  }
  return text;
}

}  // namespace

bool EarlierRuns::resolve_run_name(const Recipe& recipe) {
  if (const RunStamps before = RunIdentity::read(recipe.folder()).stamps; !before.data.empty()) {
    const RunStamps& now = stamps_for(recipe);
    const bool has_other_start = !before.start.empty() && !now.start.empty() && before.start != now.start;
    if (!now.data.empty() && (before.data != now.data || has_other_start)) {
      start_new_run(recipe, has_other_start ? "other weights in its load_path" : "other data",
                    xxh3(now.data + now.start).substr(0, 6));
    }
  }
  if (require_same_settings(recipe) && recipe->can_resume() && has_schedule_in_dur(recipe)) {
    start_new_run(recipe, "a schedule for a shorter max_duration", recipe->max_duration.str());
    require_same_settings(recipe);
  }
  const std::string stored = RunIdentity::read(recipe.folder()).stamps.data;
  return !stored.empty() && stored == stamps_for(recipe).data;
}

const RunStamps& EarlierRuns::stamps_for(const Recipe& recipe) {
  const auto [known, is_new] = stamps_.try_emplace(data_settings(recipe));
  if (is_new) known->second = stamps_of(recipe);
  return known->second;
}

}  // namespace trainctl
