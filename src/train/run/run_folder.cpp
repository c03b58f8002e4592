#include "train/run/run_folder.h"

#include <array>
#include <ctime>
#include <random>

namespace trainctl {
namespace {

fs::path lock_file(const fs::path& folder) { return folder / ".lock"; }

LockFile lock_of(const fs::path& folder) {
  make_folder(folder);
  if (std::optional<LockFile> lock = LockFile::acquire(lock_file(folder))) return std::move(*lock);
  throw Error(ExitCode::bad_recipe, folder,
              ": a live run is using this folder; wait for it, stop it, or choose another run_name");
}

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)), lock_(lock_of(path_)) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_, ignored)) {
    const fs::path meant = name_behind_fragment(entry.path());
    if (meant == recipe_file(path_) || meant == result_file(path_) || meant == confusion_file(path_) ||
        meant == plots_file(path_) || meant == identity_file(path_) ||
        entry.path().filename().native().find(".download-") <= 1) {
      fs::remove_all(entry, ignored);
    }
  }
}

RunFolder::~RunFolder() {
  if (!lock_.is_in_place()) return;
  std::error_code ignored;
  if (std::distance(fs::directory_iterator(path_, ignored), fs::directory_iterator()) != 1) return;
  fs::remove(lock_file(path_), ignored);
  fs::remove(path_, ignored);
}

void RunFolder::require_held() const {
  if (lock_.is_in_place()) return;
  throw Error(ExitCode::environment, path_,
              ": the folder or its .lock was removed or moved in mid-run, and may be another run's now; if you still "
              "have it, continue from there with --resume");
}

bool RunFolder::is_live(const fs::path& folder) {
  return path_exists(lock_file(folder)) && !File::to_read(lock_file(folder), ExitCode::environment).try_lock();
}

RunPlace RunFolder::place_of(const fs::path& folder, std::string run_name) {
  const fs::path home = (fs::absolute(folder) / "").lexically_normal().parent_path();
  if (run_name.empty() || !home.native().ends_with('/' + run_name)) run_name = home.filename();
  return {fs::proximate(home.native().substr(0, home.native().size() - run_name.size())), run_name};
}

std::string reserve_random_name(const fs::path& output_dir) {
  constexpr std::array<std::string_view, 32> colours = {
      "amber", "ashen",  "azure", "beige", "bronze", "coral", "cream",  "crimson", "dusky",  "ebony", "golden",
      "hazel", "indigo", "ivory", "jade",  "khaki",  "lilac", "lime",   "maroon",  "mauve",  "misty", "navy",
      "ochre", "olive",  "pearl", "plum",  "rosy",   "ruby",  "russet", "sable",   "silver", "teal"};
  constexpr std::array<std::string_view, 32> birds = {
      "avocet", "bittern", "condor", "crane",  "curlew",  "dove",  "eagle", "egret",  "falcon", "finch",  "gannet",
      "grebe",  "heron",   "ibis",   "jay",    "kestrel", "kite",  "lark",  "linnet", "magpie", "oriole", "osprey",
      "owl",    "petrel",  "plover", "puffin", "raven",   "robin", "stork", "swift",  "tern",   "wren"};
  make_folder(output_dir);
  std::random_device draw;
  for (;;) {
    std::string name =
        cat(std::time(nullptr), '-', colours.at(draw() % colours.size()), '-', birds.at(draw() % birds.size()));
    std::error_code error;
    // If the folder cannot be made at all, RunFolder says why.
    if (fs::create_directory(output_dir / name, error) || error) return name;
  }
}

}  // namespace trainctl
