#include "train/run/resume.h"

#include <algorithm>

#include "checkpoint/shards.h"
#include "config/yaml_reader.h"
#include "train/checkpointer.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

/// The name of the run's link in an object store; empty if it has none.
std::string remote_link(const CheckpointDirectory& directory) {
  return directory.artifact_for({}).value_or(Artifact{}).link_name;
}

Error in_use(const fs::path& place, std::string_view cause) {
  return Error(ExitCode::bad_recipe, place, ": ", cause,
               "; continue it with --resume, replace it with save_overwrite=true, or choose another run_name");
}

/// Fetches the other shards of the artifact, whose own file is in place.
void fetch_rest(Logger& logger, const Artifact& first) {
  fetch_shards(first.file, [&](const std::string& name, const fs::path& to) {
    logger.fetch({to, fs::path(first.name).replace_filename(name)});
  });
}

void fetch_best(Logger& logger, const CheckpointDirectory& directory, const Clock& clock) {
  const auto best = directory.best_artifact(clock);
  if (best && logger.fetch(*best)) fetch_rest(logger, *best);
}

/// Downloads the checkpoint behind `link` into the save folder, if it is newer than `local`.
void fetch_if_newer(Logger& logger, const std::string& link, std::optional<CheckpointFile>& local, const Recipe& recipe,
                    const fs::path& folder, const CheckpointDirectory& directory) {
  const auto target = logger.follow(link);
  if (!target || (local && *target == directory.artifact_for(local->checkpoint.clock).value_or(Artifact{}).name)) {
    return;
  }
  const ScratchFile scratch(directory.download_folder());
  const fs::path copy = scratch.path() / ".first";
  if (!logger.fetch({copy, *target})) {
    throw Error(ExitCode::bad_data, *target,
                ": the object store's link points at it, but it is gone; restore it, or start again without --resume "
                "and with save_overwrite=true");
  }
  fetch_rest(logger, {copy, *target});
  Checkpoint remote = read_checkpoint(copy, *target);
  const bool is_replaced = remote.started_at < RunIdentity::read(folder).started_at;
  if (is_replaced || (local && remote.recency() <= local->checkpoint.recency())) return;
  log::info("fetched ", *target, " from the object store");

  // The log comes first. If the process dies in between, the next start fetches both again.
  logger.fetch({RunFolder::metrics_file(folder), RunFolder::metrics_file(recipe.run_name())});
  fetch_best(logger, directory, remote.clock);
  const fs::path file = directory.file_for(remote.clock);
  make_folder(file.parent_path());
  for (const std::string& name : other_shards(copy)) fs::rename(scratch.path() / name, file.parent_path() / name);
  fs::rename(copy, file);
  local = CheckpointFile{file, std::move(remote)};
}

/// Starting over is right only for a run that died before its first save.
void require_never_saved(const Recipe& recipe, const fs::path& folder, const CheckpointDirectory& directory) {
  if (!RunFolder::is_used(folder)) return;
  if (path_exists(RunFolder::recipe_file(folder))) {
    Problems ignored;
    const Node before = read_yaml_file(RunFolder::recipe_file(folder), ignored);
    for (const Setting& setting : recipe.settings()) {
      const Node* old =
          setting.path == "save_folder" || setting.path == "save_filename" ? before.find(setting.path) : nullptr;
      if (old == nullptr || old->text == setting.value.text) continue;
      throw recipe.error_at(setting.path, cat("was ", old->is_none() ? "None" : old->text,
                                              ", and no checkpoint is found under the new value; change it back, or "
                                              "start again without --resume and with save_overwrite=true"));
    }
    if (const Node* old = before.find("load_path"); old != nullptr && !old->is_none() && !recipe->load.path) {
      throw Error(ExitCode::bad_recipe, folder, ": the run began from ", old->text,
                  " and has saved nothing since; give that load_path again");
    }
  }
  if (const auto elsewhere = RunIdentity::read(folder).saved_elsewhere(directory)) {
    throw Error(ExitCode::bad_data, folder, ": the run's checkpoints are in ", *elsewhere, ", not in ",
                directory.folder(), "; give the run its old name back");
  }
  const fs::path result = RunFolder::result_file(folder);
  const bool names_one =
      path_exists(result) &&
      File::to_read(result, ExitCode::bad_data).take(1U << 20U).find("\"checkpoint\": \"") != std::string::npos;
  const auto link = directory.latest_link({});
  if (names_one || (link && fs::is_symlink(*link) && !path_exists(*link))) {
    throw Error(ExitCode::bad_data, directory.folder(),
                ": the run's checkpoints are gone; restore one, set save_folder to where they are, or start again "
                "without --resume and with save_overwrite=true");
  }
  log::warning(folder, ": the run has no checkpoint yet, so it starts from the beginning");
}

std::string derived_name(const Recipe& recipe, const std::string& stem) {
  std::string name = cat(stem, '-', recipe.fingerprint());
  if (path_exists(recipe->output_dir / name)) return name;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(recipe->output_dir, ignored)) {
    const std::string other = entry.path().filename();
    if (other.size() != name.size() || !other.starts_with(stem + '-')) continue;
    log::info("these settings make a new run; to continue ", other, " under them, add run_name=", shell_word(other));
    break;
  }
  return name;
}

}  // namespace

fs::path place_run(const Recipe& recipe) {
  const fs::path file = recipe.files().empty() ? "run" : recipe.files().front();
  const fs::path home = fs::absolute(file).lexically_normal().parent_path();
  const auto is_from_file = [&](std::string_view key) { return recipe.origin_of(key).source == file; };
  // A run folder's own recipe continues in that folder, wherever it now is.
  if (recipe->autoresume && file.filename() == RunFolder::recipe_file("") && RunFolder::is_used(home) &&
      is_from_file("run_name") && is_from_file("output_dir")) {
    const RunPlace place = RunFolder::place_of(home, recipe.run_name());
    recipe.set_run_name(place.run_name);
    recipe->output_dir = place.output_dir;
  }
  if (recipe.run_name().empty()) {
    recipe.set_run_name(recipe->autoresume ? derived_name(recipe, file.stem())
                                           : reserve_random_name(recipe->output_dir));
  }
  return recipe.folder();
}

void require_unused(const fs::path& folder, const std::optional<CheckpointDirectory>& directory) {
  if (RunFolder::is_used(folder) || path_exists(RunFolder::recipe_file(folder))) {
    throw in_use(folder, "holds a run already");
  }
  if (directory) require_unused(*directory);
}

void require_unused(const CheckpointDirectory& directory) {
  if (!directory.files().empty() || path_exists(directory.best_file())) {
    throw in_use(directory.folder(), "holds a run's checkpoints already");
  }
}

void require_unused_remotely(const CheckpointDirectory& directory, const Loggers& loggers) {
  const std::string link = remote_link(directory);
  if (!link.empty() &&
      std::ranges::any_of(loggers, [&](const auto& logger) { return logger->follow(link).has_value(); })) {
    throw in_use(link, "the object store holds this run already");
  }
}

std::optional<CheckpointFile> find_own_checkpoint(const Recipe& recipe, const fs::path& folder,
                                                  const CheckpointDirectory& directory, const Loggers& loggers) {
  require_own_save_folder(folder, directory);
  const std::int64_t since = RunIdentity::read(folder).started_at;
  std::optional<CheckpointFile> newest;
  std::exception_ptr all_damaged;
  try {
    newest = directory.newest(since);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error&) {
    all_damaged = std::current_exception();  // An object store may still have a whole one.
  }
  if (!remote_link(directory).empty()) {
    for (const auto& logger : loggers) {
      for (const std::string& link : {remote_link(directory), previous_link(remote_link(directory))}) {
        try {
          fetch_if_newer(*logger, link, newest, recipe, folder, directory);
          break;
        } catch (const NewerFormat&) {
          throw;
        } catch (const Error& error) {
          if (error.code() != ExitCode::bad_data) throw;
          log::warning("passing over ", error.what());
          all_damaged = std::current_exception();
        }
      }
    }
  }
  // Without it the best score is forgotten, and a worse checkpoint would take its place in the store.
  for (const auto& logger : loggers) {
    if (newest && !path_exists(directory.best_file())) fetch_best(*logger, directory, newest->checkpoint.clock);
  }
  if (!newest && all_damaged) std::rethrow_exception(all_damaged);
  if (!newest) require_never_saved(recipe, folder, directory);
  if (newest && newest->checkpoint.weights_only) {
    throw Error(ExitCode::bad_data, newest->path,
                ": holds only weights, and cannot be resumed; start a new run from it with load_path");
  }
  return newest;
}

void catch_up(const CheckpointFile& newest, const Recipe& recipe, const fs::path& folder,
              const CheckpointDirectory& directory, const Loggers& loggers) {
  const Clock& clock = newest.checkpoint.clock;
  std::error_code no_link;
  if (const auto link = directory.latest_link(clock);
      link && !(fs::is_symlink(*link) && fs::equivalent(*link, newest.path, no_link))) {
    replace_link(*link, newest.path);
  }
  auto artifact = directory.artifact_for(clock);
  if (!artifact || artifact->link_name.empty()) return;
  artifact->file = newest.path;  // save_filename may have changed since.
  for (const auto& logger : loggers) {
    if (logger->follow(artifact->link_name) == artifact->name) continue;
    if (const auto best = directory.best_artifact(clock); best && path_exists(best->file)) {
      logger->keep(with_companions(*best, recipe.run_name(), folder));
    }
    logger->keep(with_companions(*artifact, recipe.run_name(), folder));
  }
}

}  // namespace trainctl
