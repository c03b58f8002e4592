#include "train/run/rank_sync.h"

#include <random>
#include <thread>

#include "base/stopwatch.h"
#include "checkpoint/preprocessing.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "recipe/recipe_changes.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

namespace {

bool may_differ(const std::string& path) {
  const std::string last = split(path, ".").back();
  return path.starts_with("dataloader.") || last == "datadir" || last == "path" || last == "remote" ||
         last == "webdataset_cache_dir" || last == "num_threads" || last == "python_log_level";
}

}  // namespace

void require_same_recipe(const Recipe& recipe) {
  if (!dist::is_distributed()) return;
  std::string first = recipe.to_yaml();
  dist::share(first);
  for (const auto& [path, before, after] : changes_between(Recipe({}, Recipe::parse_stored(first, "rank 0")), recipe)) {
    if (!may_differ(path)) {
      throw recipe.error_at(path,
                            cat("is ", after, " here and ", before, " on rank 0; give all nodes the same recipe"));
    }
  }
}

void require_same_data(const Dataset& data, const std::string& fingerprint, const std::string& key) {
  if (!dist::is_distributed()) return;
  std::string own = cat(fingerprint, ' ', data.size(), preprocessing_to_json(data.info()));
  if (const auto& tokenizer = data.info().text.tokenizer) own += tokenizer->fingerprint();
  std::string first = own;
  dist::share(first);
  if (first != own) {
    throw Error(ExitCode::bad_data, key, ": its ", counted(data.size(), "sample"),
                " here differ from rank 0's; give all nodes the same files");
  }
}

void share_name(const Recipe& recipe) {
  std::string name = recipe.run_name();
  std::string output_dir = recipe->output_dir;
  dist::share(name);
  dist::share(output_dir);
  if (dist::is_rank0()) return;
  recipe.set_run_name(name);
  recipe->output_dir = output_dir;
}

void share_seed(const Recipe& recipe) { recipe->seed = dist::shared_number(recipe->seed.value_or(0)); }

void require_shared_folder(const fs::path& folder) {
  constexpr double patience = 10;  // A network file system may take a while to show a new file.
  std::string name = ".shared-" + hex(std::random_device{}());
  std::optional<ScratchFile> probe;
  if (dist::is_rank0()) write_file(probe.emplace(folder / name).path(), "");
  dist::share(name);
  for (const Stopwatch waited; !path_exists(folder / name);
       std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (waited.seconds() < patience) continue;
    throw Error(ExitCode::environment, folder,
                ": is not the folder that rank 0 sees, and every rank of a sharded run saves there; put save_folder on "
                "a shared file system");
  }
  dist::barrier();
}

}  // namespace trainctl
