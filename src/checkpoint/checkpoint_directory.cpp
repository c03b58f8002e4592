#include "checkpoint/checkpoint_directory.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "checkpoint/shards.h"

namespace trainctl {

namespace {

constexpr std::string_view shard_mark = ".shard";

}  // namespace

CheckpointDirectory::CheckpointDirectory(const SaveSettings& settings, const fs::path& output_dir,
                                         const std::string& run_name)
    : settings_(settings),
      run_name_(run_name),
      placeholders_(run_placeholders(run_name)),
      folder_((output_dir / settings.folder.value_or(NameTemplate()).fill(placeholders_)).lexically_normal()),
      is_inside_run_folder_(
          (folder_ / "").native().starts_with((output_dir / run_name / "").lexically_normal().native())) {}

std::optional<fs::path> CheckpointDirectory::latest_link(const Clock& clock) const {
  if (!settings_.latest_filename) return std::nullopt;
  return folder_ / name(*settings_.latest_filename, clock);
}

std::vector<std::string> CheckpointDirectory::shard_names(const fs::path& first, const Clock& clock, int ranks,
                                                          const std::string& mark) const {
  const std::vector<std::string> quoted = settings_.filename.placeholders();
  const bool tells_steps_apart = mark.empty() && first == file_for(clock) && std::ranges::count(quoted, "batch") > 0;
  std::vector<std::string> names = {first.filename()};
  Placeholders values = with_clock(placeholders_, clock);
  for (std::int64_t rank = 1; rank < ranks; ++rank) {
    values["rank"] = rank;
    const fs::path own = folder_ / settings_.filename.fill(values);
    const bool suits = tells_steps_apart && own != first && own.parent_path() == first.parent_path();
    names.push_back(suits ? own.filename().native() : cat(names[0], ".ba", clock.batch, mark, shard_mark, rank));
  }
  return names;
}

std::optional<Artifact> CheckpointDirectory::artifact_for(const Clock& clock) const {
  if (!settings_.artifact_name) return std::nullopt;
  return Artifact{.file = file_for(clock),
                  .name = name(*settings_.artifact_name, clock),
                  .link_name = settings_.latest_artifact_name ? name(*settings_.latest_artifact_name, clock) : ""};
}

std::optional<Artifact> CheckpointDirectory::best_artifact(const Clock& clock) const {
  const auto regular = artifact_for(clock);
  if (!regular || !settings_.keeps_best()) return std::nullopt;
  return Artifact{.file = best_file(), .name = fs::path(regular->name).replace_filename(best_file().filename())};
}

std::vector<fs::path> CheckpointDirectory::all_entries() const {
  const auto depth = static_cast<int>(std::ranges::count(settings_.filename.str(), '/'));
  std::vector<fs::path> paths;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder_, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() >= depth) entry.disable_recursion_pending();
    paths.push_back(entry->path());
  }
  if (error && path_exists(folder_) && fs::is_directory(folder_)) {
    throw Error(ExitCode::environment, folder_, ": cannot list the folder: ", error.message(), "; check the disk");
  }
  std::ranges::sort(paths);
  return paths;
}

bool CheckpointDirectory::is_named_by(const NameTemplate& pattern, const fs::path& path, bool for_any_rank) const {
  // A run may go on with another number of ranks.
  Placeholders known = placeholders_;
  for (const char* name : {"world_size", "local_world_size", for_any_rank ? "rank" : ""}) known.erase(name);
  const std::string relative = path.lexically_relative(folder_);
  return pattern.matches(relative, known) || pattern.matches("./" + relative, known);
}

std::vector<fs::path> CheckpointDirectory::files() const {
  std::vector<fs::path> paths = all_entries();
  std::erase_if(paths, [&](const fs::path& path) { return !is_named_by(settings_.filename, path); });
  return paths;
}

std::vector<CheckpointFile> CheckpointDirectory::headers(std::int64_t since,
                                                         std::vector<std::string>& unreadable) const {
  std::vector<fs::path> paths = files();
  // The link also finds a checkpoint whose name has the run's old name in it, or follows an older template.
  std::error_code no_link;
  if (const auto link = latest_link({}); link && is_inside_run_folder_ && path_exists(*link)) {
    const fs::path target = (link->parent_path() / fs::read_symlink(*link, no_link)).lexically_normal();
    if (!no_link && target.native().starts_with((folder_ / "").native()) && std::ranges::count(paths, target) == 0) {
      paths.push_back(target);
    }
  }
  std::vector<CheckpointFile> found;
  for (const fs::path& path : paths) {
    try {
      Checkpoint header = read_checkpoint_header(path);
      if (header.format_version == 0) {
        throw Error(ExitCode::bad_data, path, ": holds weights from elsewhere; start from it with load_path");
      }
      // A run folder may have been renamed. Anywhere else, another name means another run.
      if (!is_of_this_name(header)) {
        throw Error(ExitCode::bad_data, path, ": belongs to the run ", header.run_name,
                    "; put {run_name} in save_folder, or resume that run");
      }
      found.push_back({path, std::move(header)});
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      unreadable.emplace_back(error.what());
    }
  }
  std::ranges::sort(found, {}, [](const CheckpointFile& one) { return one.checkpoint.recency(); });
  // What is left of a run that `save_overwrite` replaced is not this run's.
  const std::int64_t current = found.empty() ? 0 : std::max(since, found.back().checkpoint.started_at);
  std::erase_if(found, [&](const CheckpointFile& one) { return one.checkpoint.started_at != current; });
  return found;
}

std::optional<CheckpointFile> CheckpointDirectory::newest(std::int64_t since) const {
  std::vector<std::string> failures;
  for (std::vector<CheckpointFile> found = headers(since, failures); !found.empty(); found.pop_back()) {
    try {
      CheckpointFile whole{found.back().path, read_checkpoint(found.back().path)};
      for (const std::string& failure : failures) log::warning("passing over ", failure.substr(0, failure.rfind(';')));
      return whole;
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  if (failures.empty()) return std::nullopt;
  throw Error(ExitCode::bad_data, join(failures, "\n"), "\nno checkpoint in ", folder_,
              " can be resumed; restore one, or start again without --resume and with save_overwrite=true");
}

void CheckpointDirectory::remove_fragments() const {
  for (const fs::path& path : all_entries()) {
    fs::path meant = name_behind_fragment(path);
    if (meant.extension().native().starts_with(shard_mark)) meant.replace_extension().replace_extension();
    const bool is_link = settings_.latest_filename && is_named_by(*settings_.latest_filename, meant);
    std::error_code ignored;
    if (!meant.empty() && (is_link || is_named_by(settings_.filename, meant, true) || meant == best_file())) {
      fs::remove(path, ignored);
    }
    if (path == download_folder()) fs::remove_all(path, ignored);
  }
}

void CheckpointDirectory::remove_orphaned_shards(const Checkpoint& newest) const {
  std::set<fs::path> orphans;
  std::vector<fs::path> others;
  for (const fs::path& path : all_entries()) {
    const bool may_be_shard = path.extension().native().starts_with(shard_mark) ||
                              (is_named_by(settings_.filename, path, true) && !is_named_by(settings_.filename, path));
    if (!may_be_shard) {
      others.push_back(path);
      continue;
    }
    try {
      const Checkpoint header = read_checkpoint_header(path);
      if (header.shard == 0 || header.started_at != newest.started_at) continue;
      const fs::path first = path.parent_path() / header.shards[0];
      // A first file that is damaged, or a best one that was moved away, may yet be put back.
      const bool is_awaited = header.clock.batch <= newest.clock.batch &&
                              (path_exists(first) ? other_shards(first).empty() : first == best_file());
      if (!is_awaited) orphans.insert(path);
    } catch (const Error& error) {
      log::debug(error.what());
    }
  }
  std::error_code ignored;
  for (const fs::path& path : others) {
    if (orphans.empty() || !fs::is_regular_file(path, ignored)) continue;
    for (const std::string& name : other_shards(path)) orphans.erase(path.parent_path() / name);
  }
  for (const fs::path& path : orphans) fs::remove(path, ignored);
}

}  // namespace trainctl
