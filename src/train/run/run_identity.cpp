#include "train/run/run_identity.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "train/run/run_folder.h"

namespace trainctl {

std::optional<fs::path> RunIdentity::saved_elsewhere(const CheckpointDirectory& directory) const {
  std::error_code absent;
  const bool is_outside = !(save_folder / "").native().starts_with((run_folder / "").native());
  const auto is_visible = [](const fs::path& path) { return !path.filename().native().starts_with('.'); };
  const bool holds_files = std::ranges::any_of(fs::directory_iterator(save_folder, absent), is_visible);
  if (is_outside && holds_files && !fs::equivalent(save_folder, directory.folder(), absent)) return save_folder;
  return std::nullopt;
}

RunIdentity RunIdentity::read(const fs::path& run_folder) {
  if (!path_exists(RunFolder::identity_file(run_folder))) return {};
  std::vector<std::string> lines =
      split(File::to_read(RunFolder::identity_file(run_folder), ExitCode::bad_data).take(1U << 16U), "\n");
  if (lines.size() < 3) return {};
  lines.resize(6);
  return {std::strtoll(lines[0].c_str(), nullptr, 10), lines[1], lines[2], {lines[3], lines[4], lines[5]}};
}

RunIdentity RunIdentity::claim(const fs::path& run_folder, const std::optional<CheckpointDirectory>& directory,
                               const Checkpoint* resumed, RunStamps stamps) {
  const RunIdentity before = read(run_folder);
  if (resumed != nullptr) stamps.start = before.stamps.start;
  // Later than the run that it replaces, even if this machine's clock is behind.
  const std::int64_t now = std::max<std::int64_t>(unix_microseconds(), before.started_at + 1);
  RunIdentity identity{.started_at = resumed != nullptr ? resumed->started_at : now,
                       .run_folder = fs::weakly_canonical(run_folder),
                       .save_folder = directory ? fs::weakly_canonical(directory->folder()) : "",
                       .stamps = stamps};
  const std::vector<std::string> lines = {
      cat(identity.started_at), identity.run_folder, identity.save_folder, stamps.data, stamps.subject, stamps.start};
  write_file(RunFolder::identity_file(run_folder), join(lines, "\n") + '\n');
  return identity;
}

void require_own_save_folder(const fs::path& run_folder, const CheckpointDirectory& directory) {
  const RunIdentity identity = RunIdentity::read(run_folder);
  std::error_code absent;
  if (identity.run_folder.empty() || fs::equivalent(identity.run_folder, run_folder, absent)) return;
  const RunIdentity original = RunIdentity::read(identity.run_folder);
  if (original.started_at == identity.started_at && fs::equivalent(original.save_folder, directory.folder(), absent)) {
    throw Error(ExitCode::bad_recipe, run_folder, ": is a copy of ", identity.run_folder, ", whose checkpoints are in ",
                directory.folder(), " too; copy that folder as well and set save_folder to the copy");
  }
}

}  // namespace trainctl
