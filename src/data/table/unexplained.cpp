#include "data/table/unexplained.h"

#include <algorithm>

#include "data/table/column_names.h"
#include "data/table/column_types.h"

namespace trainctl {

namespace {

/// An input's value or code, and the target's.
using Point = std::pair<double, double>;
using Points = std::span<const Point>;

/// Sorted, with a blank as the greatest value. A long table gives only some of its rows.
std::vector<Point> points_of(const TableRows& rows, std::size_t input, std::size_t part) {
  constexpr std::int64_t most_rows = 50'000;
  std::vector<Point> points;
  const std::int64_t count = std::min(rows.size(), most_rows);
  for (std::int64_t at = 0; at < count; ++at) {
    const std::int64_t row = at * rows.size() / count;
    const float value = rows.row(row)[input];
    points.emplace_back(std::isnan(value) ? std::numeric_limits<double>::max() : value, rows.target(row, part));
  }
  std::ranges::sort(points);
  return points;
}

std::vector<Points> groups_of(Points points) {
  std::vector<Points> groups;
  while (!points.empty()) {
    const auto end = std::ranges::upper_bound(points, points[0].first, {}, &Point::first);
    groups.emplace_back(points.begin(), end);
    points = {end, points.end()};
  }
  return groups;
}

/// Of the best constant guess: how many classes it gets wrong, or its squared error.
double constant_error(Points points, bool has_classes) {
  if (has_classes) {
    std::unordered_map<double, double> counts;
    double most = 0;
    for (const auto& [value, target] : points) most = std::max(most, ++counts[target]);
    return static_cast<double>(points.size()) - most;
  }
  double mean = 0;
  for (const auto& [value, target] : points) mean += target / static_cast<double>(points.size());
  double error = 0;
  for (const auto& [value, target] : points) error += std::pow(target - mean, 2);
  return error;
}

double error_within(Points group, bool has_classes) {
  const auto size = static_cast<double>(group.size());
  const double error = constant_error(group, has_classes);
  // Without itself, a row moves the mean away from it, and breaks a tie against its class.
  if (!has_classes) return error * std::pow(size / (size - 1), 2);
  return 2 * error >= size ? size : error;
}

/// A number must tell the target by its size, and not just by being that of a copy, or of the same patient. So each
/// value's class is set against the one before it. There may be a threshold between any two classes.
double error_between_classes(const std::vector<Points>& groups, std::size_t classes, double rows_each) {
  double changes = 0;
  const auto class_of = [](Points group) { return group[group.size() / 2].second; };
  for (std::size_t at = 1; at < groups.size(); ++at) {
    changes += class_of(groups[at]) == class_of(groups[at - 1]) ? 0 : 1;
  }
  return std::max(changes - static_cast<double>(classes - 1), 0.0) * rows_each;
}

/// The same for values, each of which is set against the line through its two neighbours.
double error_between_values(const std::vector<Points>& groups) {
  double error = 0;
  for (std::size_t at = 1; at + 1 < groups.size(); ++at) {
    const auto middle = [&](std::size_t group) { return groups[group][groups[group].size() / 2]; };
    const Point before = middle(at - 1);
    const Point after = middle(at + 1);
    const double along = (middle(at).first - before.first) / (after.first - before.first);
    const double guess = std::lerp(before.second, after.second, std::isfinite(along) ? along : 0.5);
    error += static_cast<double>(groups[at].size()) * std::pow(middle(at).second - guess, 2);
  }
  return error;
}

constexpr double least_wrong_guesses = 10;
constexpr std::size_t least_rows = 30;

double unexplained_in(Points points, const TableRows& rows, std::size_t input, std::size_t part) {
  const bool classes = !rows.classes(part).empty();
  const double baseline = constant_error(points, classes);
  if (points.size() < least_rows || baseline <= (classes ? least_wrong_guesses : 0)) return 1;
  const std::vector<Points> groups = groups_of(points);
  const auto count = static_cast<double>(points.size());
  const bool is_ordered = rows.plan().inputs[input].type != ColumnType::category && groups.size() > few_values;
  double error = 0;
  for (const Points group : groups) {
    if (group.size() > 1) {
      error += error_within(group, classes);
    } else if (!is_ordered) {
      error += baseline / count;
    }
  }
  if (is_ordered && classes) {
    error += error_between_classes(groups, rows.classes(part).size(), count / static_cast<double>(groups.size()));
  }
  if (is_ordered && !classes) error += error_between_values(groups);
  return error / baseline;
}

/// A few huge values make up most of a skewed target's variance. Among ranks, an input must explain the others too.
double unexplained_in_values_and_ranks(Points points, const TableRows& rows, std::size_t input, std::size_t part) {
  const double of_values = unexplained_in(points, rows, input, part);
  if (!rows.classes(part).empty()) return of_values;
  std::vector<double> sorted(points.size());
  std::ranges::transform(points, sorted.begin(), &Point::second);
  std::ranges::sort(sorted);
  std::vector<Point> ranked(points.begin(), points.end());
  for (Point& point : ranked) {
    point.second = static_cast<double>(std::ranges::lower_bound(sorted, point.second) - sorted.begin());
  }
  constexpr double allowance = 10;  // Ranks are not as smooth as values.
  return std::max(of_values, unexplained_in(ranked, rows, input, part) / allowance);
}

bool groups_tell_part(const TableRows& rows, std::size_t input, std::size_t part) {
  constexpr std::size_t least_groups = 10;
  const std::vector<Point> points = points_of(rows, input, part);
  std::vector<Points> groups = groups_of(points);
  std::erase_if(groups, [](Points group) { return group.size() < 2; });
  std::vector<Point> repeated;
  double error = 0;
  for (const Points group : groups) {
    repeated.insert(repeated.end(), group.begin(), group.end());
    error += error_within(group, !rows.classes(part).empty());
  }
  return groups.size() >= least_groups && 10 * repeated.size() >= points.size() &&
         error < 0.3 * constant_error(repeated, !rows.classes(part).empty());
}

}  // namespace

double unexplained_share(const TableRows& rows, std::size_t input, std::size_t part) {
  std::vector<Point> points = points_of(rows, input, part);
  const double with_blanks = unexplained_in_values_and_ranks(points, rows, input, part);
  const auto& codes = rows.vocabulary(input).codes;
  const double blank = codes.contains("") ? codes.at("") : std::numeric_limits<double>::max();
  const std::size_t blanks = std::erase_if(points, [&](const Point& point) { return point.first == blank; });
  return blanks > 0 && blanks <= points.size()
             ? std::min(with_blanks, unexplained_in_values_and_ranks(points, rows, input, part))
             : with_blanks;
}

bool groups_tell_target(const TableRows& rows, std::size_t input) {
  const TableColumn& column = rows.plan().inputs[input];
  if (column.part || column.type == ColumnType::date || !is_named_like_group(column.name)) return false;
  for (std::size_t part = 0; part < rows.plan().targets.size(); ++part) {
    if (groups_tell_part(rows, input, part)) return true;
  }
  return false;
}

}  // namespace trainctl
