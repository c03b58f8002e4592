#include "train/trial_run.h"

namespace trainctl {
namespace {

Assembly assemble_from(const Recipe& recipe, std::optional<CheckpointFile>& loaded) {
  if (recipe->load.path) loaded = fetch_load_path(recipe, fs::temp_directory_path());
  const Inheritance from = loaded ? Inheritance{&loaded->checkpoint, loaded->path} : Inheritance();
  resolve_seed(recipe, from.checkpoint);
  const RunData data = open_run_data(recipe, from);
  if (loaded) prepare_start(*loaded, data, recipe);
  return assemble_for_training(recipe, data, from);
}

}  // namespace

TrialRun::TrialRun(const Recipe& recipe) : recipe_(recipe), run_(assemble_from(recipe, loaded_)) {}

void TrialRun::start(std::optional<Ranks> planned) {
  complete(run_, recipe_, planned);
  if (loaded_) start_from(*loaded_, run_, recipe_);
  loaded_.reset();
}

}  // namespace trainctl
