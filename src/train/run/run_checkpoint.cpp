#include "train/run/run_checkpoint.h"

#include "recipe/recipe.h"
#include "train/best_score.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

bool is_run_folder(const fs::path& folder) {
  return RunFolder::is_used(folder) && path_exists(RunFolder::recipe_file(folder));
}

fs::path best_or_latest(const CheckpointDirectory& directory, std::int64_t started_at) {
  std::vector<std::string> unreadable;
  const std::vector<CheckpointFile> saved = directory.headers(started_at, unreadable);
  const Checkpoint* latest = saved.empty() ? nullptr : &saved.back().checkpoint;
  const bool has_had_best = latest != nullptr && knows_a_best(*latest);
  fs::path best = directory.best_file();
  if (path_exists(best)) {
    const Checkpoint header = read_checkpoint_header(best);
    const bool is_current = has_had_best || header.started_at >= (latest != nullptr ? latest->started_at : started_at);
    if (is_current && directory.is_of_this_name(header)) return best;
  }
  if (has_had_best && !best.empty()) {
    throw Error(ExitCode::bad_data, best, ": the run's best checkpoint is gone; put it back, or name the latest, ",
                saved.back().path);
  }
  if (!unreadable.empty()) throw Error(ExitCode::bad_data, unreadable.front());
  if (latest != nullptr) return saved.back().path;
  throw Error(ExitCode::bad_data, directory.folder(),
              ": holds no checkpoint of the run; let it save one, or name the file");
}

fs::path checkpoint_of_run(const fs::path& folder) {
  const fs::path file = RunFolder::recipe_file(folder);
  const Recipe recipe({}, Recipe::parse_stored(read_file(file), file));
  if (!recipe->save.folder) {
    throw Error(ExitCode::bad_data, folder, ": the run has saved no checkpoint; train it again with a save_folder");
  }
  const RunPlace place = RunFolder::place_of(folder, recipe.run_name());
  return best_or_latest(CheckpointDirectory(recipe->save, place.output_dir, place.run_name),
                        RunIdentity::read(folder).started_at);
}

}  // namespace

LoadSettings with_folder_resolved(LoadSettings settings) {
  const fs::path folder = settings.shown_path();
  if (std::error_code absent; settings.object_store || !fs::is_directory(folder, absent)) return settings;
  std::vector<fs::path> found;
  if (is_run_folder(folder)) {
    found = {checkpoint_of_run(folder)};
  } else if (const fs::path parent = (folder / "..").lexically_normal();
             is_run_folder(parent) && path_exists(folder / "latest-rank0")) {
    found = {checkpoint_of_run(parent)};
  } else {
    found = {folder / "best-rank0", folder / "latest-rank0"};
    std::erase_if(found, std::not_fn(path_exists));
  }
  if (!found.empty()) settings.path = NameTemplate::literal(found.front().native());
  return settings;
}

}  // namespace trainctl
