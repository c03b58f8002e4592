#include "train/data_stamp.h"

#include "base/quiet.h"
#include "train/restore.h"
#include "train/run_data.h"

namespace trainctl {

std::string data_stamp(const Recipe& recipe) {
  const log::Quiet quiet;
  try {
    // Reading data may fill in a recipe's defaults, and the caller's must stay as it is.
    const Recipe copy({}, Recipe::parse_stored(recipe.to_yaml(), "the recipe"));
    copy->load.path = recipe->load.path;
    if (!copy->load.path) return open_run_data(copy).stamp;
    const Shelved loaded = fetch_load_path(copy, fs::temp_directory_path());
    return open_run_data(copy, {&loaded.checkpoint, loaded.path}).stamp;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return "";
  }
}

}  // namespace trainctl
