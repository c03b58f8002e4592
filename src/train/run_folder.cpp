#include "train/run_folder.h"

#include <array>
#include <ctime>
#include <random>
#include <thread>

namespace trainctl {
namespace {

fs::path lock_file(const fs::path& folder) { return folder / ".lock"; }

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  make_folder(path_);
  lock_.emplace(File::to_append(lock_file(path_)));
  // `is_live` holds the lock for an instant, and a killed process takes a moment to let go of it.
  for (int tries = 0; !lock_->try_lock(); ++tries) {
    if (tries == 20) {
      throw Error(ExitCode::bad_recipe, path_,
                  ": a live run is using this folder; wait for it, stop it, or choose another run_name");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_, ignored)) {
    const fs::path meant = name_behind_fragment(entry.path());
    if (meant == recipe_file(path_) || meant == result_file(path_) || meant == confusion_file(path_) ||
        entry.path().filename().native().find(".download-") <= 1) {
      fs::remove_all(entry, ignored);
    }
  }
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (std::distance(fs::directory_iterator(path_, ignored), fs::directory_iterator()) != 1) return;
  fs::remove(lock_file(path_), ignored);
  fs::remove(path_, ignored);
}

bool RunFolder::is_live(const fs::path& folder) {
  return path_exists(lock_file(folder)) && !File::to_read(lock_file(folder), ExitCode::surroundings).try_lock();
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
