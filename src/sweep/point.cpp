#include "sweep/point.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "checkpoint/shelf.h"
#include "io/digest.h"
#include "train/recipe.h"
#include "train/run_folder.h"

namespace trainctl {
namespace {

/// `lr-0.1_hidden-64-32`: short, and safe as a folder's name.
std::string label_of(const Variation& variation) {
  constexpr std::size_t longest = 100;
  std::vector<std::string> parts;
  parts.reserve(variation.recipes.size() + variation.overrides.size());
  for (const std::string& file : variation.recipes) parts.push_back(fs::path(file).stem());
  for (const std::string& change : variation.overrides) {
    const std::size_t equals = change.find('=');
    parts.push_back(split(change.substr(0, equals), ".").back() + change.substr(equals));
  }
  for (std::string& part : parts) {
    std::ranges::replace_if(
        part, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '_'; }, '-');
    part.erase(std::ranges::unique(part, [](char a, char b) { return a == '-' && b == '-'; }).begin(), part.end());
    if (part.ends_with('-')) part.pop_back();
  }
  return join(parts, "_").substr(0, longest);
}

/// A run that is there already must be this point, or its old results would pass for new ones. Returns whether it is
/// to be made longer.
bool require_same_run(const Recipe& recipe, const fs::path& folder) {
  if (!path_exists(RunFolder::recipe_file(folder))) return false;
  const Recipe earlier({.files = {RunFolder::recipe_file(folder)}});
  const auto refuse = [&](std::string_view difference) {
    throw Error(ExitCode::bad_recipe, folder, ": holds a run with ", difference,
                "; choose another output_dir or run_name");
  };
  if (earlier->max_duration.unit != recipe->max_duration.unit) refuse("max_duration in another unit");
  if (earlier->max_duration.amount > recipe->max_duration.amount) refuse("a longer max_duration");
  if (earlier.fingerprint() != recipe.fingerprint()) refuse("other settings");
  if (earlier->can_resume() && !recipe->can_resume()) refuse("whole checkpoints, which this one would replace");
  return earlier->max_duration.amount < recipe->max_duration.amount;
}

Point plan_point(const std::vector<std::string>& shared, const Variation& variation, std::int64_t seed,
                 const std::vector<std::string>& pauses) {
  Point point{.arguments = shared};
  std::vector<std::string>& arguments = point.arguments;
  std::ranges::copy(variation.recipes, std::back_inserter(arguments));
  for (const std::string& change : variation.overrides) arguments.push_back("--" + change);
  const RecipeSources sources = parse_arguments(arguments, process_environment());
  for (const fs::path& file : sources.files) {
    std::error_code ignored;
    if (fs::is_fifo(file, ignored)) {
      throw Error(ExitCode::bad_recipe, file, ": is a pipe, but every run reads the recipe; save it to a file");
    }
  }
  const Recipe recipe(sources);
  if (!pauses.empty() && !recipe->can_resume()) {
    throw Error(ExitCode::bad_recipe,
                "--halving: continues runs from their checkpoints; turn saving on, with the optimizer's state");
  }
  if (!pauses.empty() && recipe->load.path && !recipe->load.weights_only && recipe->load.ignore_keys.empty()) {
    throw recipe.error_at("load_path",
                          "--halving counts its rounds from the start of a run; add load_weights_only=true");
  }
  if (!pauses.empty() && recipe.run_name_quotes_keys()) {
    throw recipe.error_at("run_name", "--halving names its runs itself; write a plain name, or leave it out");
  }
  if (!recipe->seed) {
    recipe->seed = seed;
    arguments.push_back(cat("--seed=", seed));
  }

  // The hash makes a changed recipe a new run, and not an old one that has "already finished". So do other
  // rounds of halving: runs can be compared only at points where all of them were evaluated.
  if (!recipe.run_name_quotes_keys()) {
    std::string stem = recipe.run_name();
    if (stem.empty() && sources.files.size() > variation.recipes.size()) stem = sources.files.front().stem();
    const std::string hash = pauses.empty()
                                 ? recipe.fingerprint()
                                 : xxh3(cat(recipe.fingerprint(), recipe->max_duration.str(), join(pauses, ",")));
    recipe.set_run_name(cat(stem, stem.empty() ? "" : "_", label_of(variation), '_', hash.substr(0, 6)));
    arguments.push_back("--run_name=" + NameTemplate::literal(recipe.run_name()).str());
  }

  arguments.emplace_back(recipe->can_resume() ? "--resume" : "--save_overwrite=true");
  point.folder = recipe.folder();
  if (recipe->save.folder) {
    point.first_checkpoint = Shelf(recipe->save, recipe->output_dir, recipe.run_name()).file_for({});
  }
  point.can_resume = recipe->can_resume();
  point.changes_schedule =
      require_same_run(recipe, point.folder) && point.can_resume && !recipe->schedulers.entries.empty();
  point.record = {.name = recipe.run_name(), .status = "pending"};
  point.record.read_settings(recipe.to_yaml());
  point.evaluation_keys = recipe->evaluation_keys();
  return point;
}

bool has_same_settings(const Point& a, const Point& b) {
  return std::ranges::equal(a.record.settings, b.record.settings, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.text == y.second.text;
  });
}

}  // namespace

std::vector<Point> plan_points(const std::vector<std::string>& shared, const std::vector<Variation>& variations,
                               std::int64_t seed, const std::vector<std::string>& pauses) {
  std::vector<Point> points;
  std::map<fs::path, std::size_t> by_folder;
  std::set<fs::path> checkpoints;
  std::vector<std::string> problems;
  constexpr std::size_t most_problems = 50;
  for (const Variation& variation : variations) {
    if (problems.size() >= most_problems) break;
    try {
      Point point = plan_point(shared, variation, seed, pauses);
      const auto [known, is_new] = by_folder.try_emplace(point.folder, points.size());
      if (is_new) {
        if (!point.first_checkpoint.empty() && !checkpoints.insert(point.first_checkpoint).second) {
          by_folder.erase(known);
          throw Error(ExitCode::bad_recipe,
                      "save_folder: the runs would write over each other's checkpoints; put {run_name} in it");
        }
        points.push_back(std::move(point));
      } else if (!has_same_settings(points[known->second], point)) {
        throw Error(ExitCode::bad_recipe, "run_name: two points are both called ", point.record.name,
                    "; quote every key that varies, or leave run_name out");
      }
    } catch (const Error& error) {
      for (const std::string& line : split(error.what(), "\n")) {
        if (std::ranges::count(problems, line) == 0) problems.push_back(line);
      }
    }
  }
  if (!problems.empty()) throw Error(ExitCode::bad_recipe, join(problems, "\n"), "\nno run was started");
  if (std::ranges::any_of(points, &Point::changes_schedule)) {
    log::warning(
        "earlier runs are made longer, so schedule times in dur give them other rates than a new run has; to compare "
        "like with like, choose another output_dir");
  }
  return points;
}

}  // namespace trainctl
