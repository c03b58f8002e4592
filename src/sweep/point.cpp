#include "sweep/point.h"

#include <algorithm>
#include <map>

#include "train/recipe.h"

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

Point plan_point(const std::vector<std::string>& shared, const Variation& variation, std::int64_t seed) {
  Point point{.arguments = shared};
  std::vector<std::string>& arguments = point.arguments;
  std::ranges::copy(variation.recipes, std::back_inserter(arguments));
  for (const std::string& change : variation.overrides) arguments.push_back("--" + change);
  const RecipeSources sources = parse_arguments(arguments, process_environment());
  const Recipe recipe(sources);
  if (!recipe->seed) {
    recipe->seed = seed;
    arguments.push_back(cat("--seed=", seed));
  }

  // The hash makes a changed recipe a new run, and not an old one that has "already finished".
  if (!recipe.run_name_quotes_keys()) {
    std::string stem = recipe.run_name();
    if (stem.empty() && sources.files.size() > variation.recipes.size()) stem = sources.files.front().stem();
    recipe.set_run_name(
        cat(stem, stem.empty() ? "" : "_", label_of(variation), '_', recipe.fingerprint().substr(0, 6)));
    arguments.push_back("--run_name=" + NameTemplate::literal(recipe.run_name()).str());
  }
  point.can_resume = recipe->save.folder && !recipe->save.weights_only;
  arguments.emplace_back(point.can_resume ? "--resume" : "--save_overwrite=true");
  point.folder = (recipe->output_dir / recipe.run_name()).lexically_normal();
  point.max_duration = recipe->max_duration.str();
  point.record = {.name = recipe.run_name(), .status = "pending"};
  point.record.read_settings(recipe.to_yaml());
  if (recipe->validate_every_n_epochs > 0 || recipe->validate_every_n_batches > 0) {
    if (recipe->val_dataset || recipe->val_fraction) point.labels.emplace_back("eval");
    for (const EvaluatorHparams* evaluator : recipe->evaluators.all()) point.labels.push_back(evaluator->label);
  }
  return point;
}

bool has_same_settings(const Point& a, const Point& b) {
  return std::ranges::equal(a.record.settings, b.record.settings, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.text == y.second.text;
  });
}

}  // namespace

std::vector<Point> plan_points(const std::vector<std::string>& shared, const std::vector<Variation>& variations,
                               std::int64_t seed) {
  std::vector<Point> points;
  std::map<fs::path, std::size_t> by_folder;
  std::vector<std::string> problems;
  for (const Variation& variation : variations) {
    try {
      Point point = plan_point(shared, variation, seed);
      const auto [known, is_new] = by_folder.try_emplace(point.folder, points.size());
      if (is_new) {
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
  return points;
}

}  // namespace trainctl
