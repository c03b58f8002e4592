#include "recipe/recipe_changes.h"

#include <algorithm>
#include <set>

namespace trainctl {
namespace {

bool is_incidental(const std::string& path) {
  return path.starts_with("load_") ||
         is_among(path, {"run_name", "output_dir", "autoresume", "save_overwrite", "accept_changed_data"});
}

/// From a list of algorithms as flow YAML.
std::vector<std::string> surgery_in(std::string list) {
  std::erase_if(list,
                [](char character) { return std::string_view("[] \"'").find(character) != std::string_view::npos; });
  std::vector<std::string> names = split(list, ",");
  std::erase_if(names, std::not_fn(changes_model));
  return names;
}

/// Whether the key decides the weights' shapes, the optimizer's state, or which samples come in which step.
bool is_fixed_for_a_run(const RecipeChange& change) {
  const std::string& path = change.path;
  const std::vector<std::string> parts = split(path, ".");
  if (parts.front() == "model" || parts.front() == "lora") {
    return !is_among(parts.back(), {"dropout", "rate", "gradient_checkpointing", "on_random_weights"});
  }
  if (parts.front() == "objective") return parts.back() != "teacher";  // Its weights tell whether it is the same.
  if (parts.front() == "algorithms") {
    return parts.size() > 1 ? changes_model(parts[1]) : surgery_in(change.before) != surgery_in(change.after);
  }
  if (parts.front() == "train_dataset") {
    return !is_among(parts.back(), {"datadir", "download", "mirror", "path", "skip_bad", "remote",
                                    "webdataset_cache_dir", "webdataset_cache_verbose", "max_network_retries"});
  }
  return is_among(path, {"optimizer", "freeze", "seed", "val_fraction", "val_folds", "val_fold", "val_group",
                         "val_time", "train_batch_size", "train_subset_num_batches"});
}

std::set<std::string> top_keys(const std::vector<Setting>& settings) {
  std::set<std::string> keys;
  for (const Setting& setting : settings) keys.insert(split(setting.path, ".")[0]);
  return keys;
}

}  // namespace

std::vector<RecipeChange> changes_between(const Recipe& saved, const Recipe& now) {
  const std::vector<Setting> before = saved.settings();
  const std::vector<Setting> after = now.settings();
  const std::set<std::string> old_keys = top_keys(before);
  const std::set<std::string> new_keys = top_keys(after);
  std::vector<RecipeChange> changes;
  for (const std::string& key : old_keys) {
    if (!new_keys.contains(key) && !is_incidental(key)) changes.push_back({key, "set", "None"});
  }
  for (const std::string& key : new_keys) {
    if (!old_keys.contains(key) && !is_incidental(key)) changes.push_back({key, "None", "set"});
  }
  for (const Setting& setting : after) {
    // A key on one side only belongs to a choice or a section, and that is reported.
    const auto old = std::ranges::find(before, setting.path, &Setting::path);
    if (old == before.end() || old->text() == setting.text() || is_incidental(setting.path)) continue;
    // A run keeps its stored categories, so one that began under the default of format 1 goes on under today's.
    if (setting.path.ends_with(".table.max_categories") && setting.is_default && old->text() == "100") continue;
    changes.push_back({setting.path, old->text(), setting.text()});
  }
  return changes;
}

void accept_changes(const std::vector<RecipeChange>& changes, const Recipe& now) {
  std::vector<std::string> refusals;
  for (const auto& [path, before, after] : changes) {
    if (!is_fixed_for_a_run({path, before, after})) continue;
    refusals.emplace_back(
        now.error_at(path, cat("was ", before, " and cannot become ", after,
                               " in mid-run; change it back, or start a new run from the checkpoint with load_path",
                               is_among(path, {"freeze", "optimizer", "lora"}) ? " and load_weights_only" : ""))
            .what());
  }
  if (!refusals.empty()) throw Error(ExitCode::bad_recipe, join(refusals, "\n"));
  for (const auto& [path, before, after] : changes) log::info("changed: ", path, ": ", before, " -> ", after);
}

}  // namespace trainctl
