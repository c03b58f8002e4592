#include "sweep/search_space.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/random.h"
#include "config/codec.h"

namespace trainctl {
namespace {

constexpr std::int64_t most_points = 100'000;

/// Splits at the commas outside brackets, so that a value may be a list or a mapping.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char character : text) {
    if (character == '[' || character == '{') ++depth;
    if (character == ']' || character == '}') --depth;
    if (character == ',' && depth == 0) {
      values.emplace_back();
    } else {
      values.back() += character;
    }
  }
  for (std::string& value : values) value = std::string(trim(value));
  if (depth != 0) throw BadValue("a bracket is not closed; close it, and put the whole option in quotes");
  if (std::ranges::count(values, "") > 0) throw BadValue("a value is empty; remove the extra comma, or write None");
  return values;
}

std::pair<std::string, std::string> key_and_rest(const std::string& text, std::string_view example) {
  const std::size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0) throw BadValue("has no key; write it like ", example);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::string draw(const std::string& distribution, RandomKey key, std::int64_t sample) {
  const std::size_t open = distribution.find('(');
  if (open == std::string::npos || !distribution.ends_with(')')) {
    throw BadValue("write the distribution like loguniform(1e-4,1e-1), in quotes");
  }
  const std::string name = replace_all(replace_all(lower(distribution.substr(0, open)), "-", ""), "_", "");
  const std::vector<std::string> arguments =
      split_values(distribution.substr(open + 1, distribution.size() - open - 2));
  if (name == "choice") return arguments[static_cast<std::size_t>(key.below(sample, std::ssize(arguments)))];
  if (name != "uniform" && name != "loguniform" && name != "int") {
    throw BadValue(name, " is not a distribution; choose from uniform, loguniform, int, choice");
  }
  if (arguments.size() != 2) throw BadValue(name, " takes a low and a high end; write two numbers");

  const double low = Codec<double>::read(Node::scalar(arguments[0]));
  const double high = Codec<double>::read(Node::scalar(arguments[1]));
  if (low >= high) throw BadValue("the low end is not below the high end; swap them");
  if (name == "int") {
    const std::int64_t least = Codec<std::int64_t>::read(Node::scalar(shortest(low)));
    return cat(least + key.below(sample, Codec<std::int64_t>::read(Node::scalar(shortest(high))) - least + 1));
  }
  if (name == "loguniform" && low <= 0) throw BadValue("loguniform has no 0 or below; raise the low end");
  const double share = key.uniform(sample);
  const double value = name == "uniform" ? std::lerp(low, high, share) : low * std::pow(high / low, share);
  // Rounded, to keep names and tables readable, but finely enough for the range.
  const double spread = (high - low) / std::max(std::abs(low), std::abs(high));
  return significant(value, std::min(4 + static_cast<int>(-std::log10(std::min(spread, 1.0))), 17));
}

/// Each of `points` with each of `options`.
std::vector<Variation> cross(const std::vector<Variation>& points, const std::vector<Variation>& options) {
  if (std::ssize(points) * std::ssize(options) > most_points) {
    throw Error(ExitCode::bad_recipe, "sweep: has more than ", most_points,
                " points; use --random, with fewer --samples than that");
  }
  std::vector<Variation> all;
  for (const Variation& point : points) {
    for (const Variation& option : options) {
      Variation& both = all.emplace_back(point);
      std::ranges::copy(option.recipes, std::back_inserter(both.recipes));
      std::ranges::copy(option.overrides, std::back_inserter(both.overrides));
    }
  }
  return all;
}

}  // namespace

std::vector<Variation> SearchSpace::variations() const {
  std::vector<Variation> points(1);
  std::set<std::string> keys;
  const auto for_each_of = [](std::string_view option, const std::vector<std::string>& texts, const auto& action) {
    for (const std::string& text : texts) {
      try {
        action(text);
      } catch (const BadValue& error) {
        throw Error(ExitCode::bad_recipe, option, ' ', text, ": ", error.what());
      }
    }
  };
  const auto claim = [&](const std::string& key) {
    if (!keys.insert(key).second) throw BadValue(key, " is varied twice; join the two");
  };

  for_each_of("--recipes", recipe_lists, [&](const std::string& text) {
    std::vector<Variation> options;
    for (const std::string& file : split_values(text)) options.push_back({.recipes = {file}});
    points = cross(points, options);
  });
  for_each_of("--grid", grids, [&](const std::string& text) {
    const auto [key, values] = key_and_rest(text, "lr=0.1,0.01");
    claim(key);
    std::vector<Variation> options;
    for (const std::string& value : split_values(values)) options.push_back({.overrides = {cat(key, '=', value)}});
    points = cross(points, options);
  });
  std::vector<Variation> draws(static_cast<std::size_t>(std::min(samples, most_points + 1)));
  for_each_of("--random", randoms, [&](const std::string& text) {
    const auto [key, distribution] = key_and_rest(text, "'lr=loguniform(1e-4,1e-1)'");
    claim(key);
    std::int64_t sample = 0;
    for (Variation& one : draws) {
      one.overrides.push_back(cat(key, '=', draw(distribution, RandomKey(seed).with(key), sample++)));
    }
  });
  return cross(points, draws);
}

}  // namespace trainctl
