#include "sweep/point.h"

#include <algorithm>
#include <map>
#include <set>

#include "checkpoint/checkpoint_directory.h"
#include "io/files/digest.h"
#include "sweep/earlier_run.h"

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
        part,
        [](unsigned char character) { return std::isalnum(character) == 0 && character != '.' && character != '_'; },
        '-');
    part.erase(std::ranges::unique(part, [](char a, char b) { return a == '-' && b == '-'; }).begin(), part.end());
    if (part.ends_with('-')) part.pop_back();
  }
  return join(parts, "_").substr(0, longest);
}

void require_suitable(const Recipe& recipe, const SweepPlan& plan) {
  if (recipe->accept_changed_data && !recipe->load.path) {
    throw recipe.error_at("accept_changed_data", "a sweep makes new runs for changed data; remove this key");
  }
  if (plan.pauses.empty()) return;
  if (!recipe->can_resume()) {
    throw Error(ExitCode::bad_recipe,
                "--halving: continues runs from their checkpoints; turn saving on, with the optimizer's state");
  }
  if (recipe->load.path && !recipe->load.weights_only && recipe->load.ignore_keys.empty()) {
    throw recipe.error_at("load_path",
                          "--halving counts its rounds from the start of a run; add load_weights_only=true");
  }
  if (recipe.run_name_quotes_keys()) {
    throw recipe.error_at("run_name", "--halving names its runs itself; write a plain name, or leave it out");
  }
}

/// The hash makes a changed recipe a new run, and not an old one that has "already finished". So do other rounds of
/// halving: runs can be compared only at points where all of them were evaluated.
std::string name_for(const Recipe& recipe, const Variation& variation, const SweepPlan& plan) {
  std::string stem = recipe.run_name();
  if (stem.empty() && recipe.files().size() > variation.recipes.size()) stem = recipe.files().front().stem();
  const std::optional<std::int64_t> fold = recipe->val_fold;
  if (plan.folds > 0) recipe->val_fold = 1;
  const std::string hash = plan.pauses.empty()
                               ? recipe.fingerprint()
                               : xxh3(cat(recipe.fingerprint(), recipe->max_duration.str(), join(plan.pauses, ",")));
  recipe->val_fold = fold;
  std::vector<std::string> parts = {stem, label_of(variation), hash.substr(0, 6)};
  std::erase(parts, "");
  return join(parts, "_");
}

Point plan_point(const SweepPlan& plan, const Variation& variation, std::int64_t fold, EarlierRuns& earlier) {
  Point point{.arguments = plan.arguments};
  std::vector<std::string>& arguments = point.arguments;
  std::ranges::copy(variation.recipes, std::back_inserter(arguments));
  for (const std::string& change : variation.overrides) arguments.push_back("--" + change);
  if (plan.folds > 0) {
    arguments.insert(arguments.end(), {"--val_dataset=None", "--val_fraction=None", cat("--val_folds=", plan.folds),
                                       cat("--val_fold=", fold)});
  }
  const RecipeSources sources = parse_arguments(arguments, process_environment());
  for (const fs::path& file : sources.files) {
    std::error_code ignored;
    if (fs::is_fifo(file, ignored)) {
      throw Error(ExitCode::bad_recipe, file, ": is a pipe, but every run reads the recipe; save it to a file");
    }
  }
  const Recipe recipe(sources);
  require_suitable(recipe, plan);
  if (!recipe->seed) {
    recipe->seed = plan.seed;
    arguments.push_back(cat("--seed=", plan.seed));
  }

  point.row_name = recipe.run_name_quotes_keys() ? recipe.run_name() : name_for(recipe, variation, plan);
  if (!recipe.run_name_quotes_keys()) recipe.set_run_name(point.row_name + (plan.folds > 0 ? cat("_fold-", fold) : ""));
  point.has_same_data = earlier.resolve_run_name(recipe);
  if (!recipe.run_name_quotes_keys()) {
    arguments.push_back("--run_name=" + NameTemplate::literal(recipe.run_name()).str());
  }

  arguments.emplace_back(recipe->can_resume() ? "--resume" : "--save_overwrite=true");
  point.folder = recipe.folder();
  if (recipe->save.folder) {
    const CheckpointDirectory directory(recipe->save, recipe->output_dir, recipe.run_name());
    point.save_folder = directory.folder();
    point.first_checkpoint = directory.file_for({});
  }
  point.may_use_gpu = recipe->may_use_gpu();
  point.can_resume = recipe->can_resume();
  point.record = {.name = recipe.run_name(), .status = "pending"};
  point.record.read_settings(recipe.to_yaml());
  point.has_open_metrics = recipe->has_open_metrics();
  point.evaluation_keys = recipe->evaluation_keys();
  return point;
}

bool has_same_settings(const Point& a, const Point& b) {
  return std::ranges::equal(a.record.settings, b.record.settings, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.text == y.second.text;
  });
}

}  // namespace

std::vector<Point> plan_points(const SweepPlan& plan, const std::vector<Variation>& variations) {
  std::vector<Point> points;
  std::map<fs::path, std::size_t> by_folder;
  std::set<fs::path> checkpoints;
  std::vector<std::string> problems;
  constexpr std::size_t most_problems = 50;
  const auto add = [&](Point point) {
    if (const auto known = by_folder.find(point.folder); known != by_folder.end()) {
      if (has_same_settings(points[known->second], point)) return;
      throw Error(ExitCode::bad_recipe, "run_name: two points are both called ", point.record.name,
                  "; quote every key that varies", plan.folds > 0 ? ", val_fold too" : "", ", or leave run_name out");
    }
    if (!point.first_checkpoint.empty() && !checkpoints.insert(point.first_checkpoint).second) {
      throw Error(ExitCode::bad_recipe,
                  "save_folder: the runs would write over each other's checkpoints; put {run_name} in it");
    }
    by_folder[point.folder] = points.size();
    points.push_back(std::move(point));
  };
  EarlierRuns earlier;
  for (const Variation& variation : variations) {
    if (problems.size() >= most_problems) break;
    try {
      Point first = plan_point(plan, variation, 1, earlier);
      const std::string row_name = first.row_name;
      add(std::move(first));
      for (std::int64_t fold = 2; fold <= plan.folds; ++fold) {
        Point next = plan_point(plan, variation, fold, earlier);
        next.row_name = row_name;
        add(std::move(next));
      }
    } catch (const Error& error) {
      for (const std::string& line : split(error.what(), "\n")) {
        if (std::ranges::count(problems, line) == 0) problems.push_back(line);
      }
    }
  }
  if (!problems.empty()) throw Error(ExitCode::bad_recipe, join(problems, "\n"), "\nno run was started");
  return points;
}

}  // namespace trainctl
