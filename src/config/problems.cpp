#include "config/problems.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace trainctl {

namespace {

/// Each problem is compared with all before it, so reading stops here.
constexpr std::size_t most_problems = 1000;

}  // namespace

void Problems::add(const Origin& origin, std::string path, std::string message) {
  const bool is_repeat = std::ranges::any_of(problems_, [&](const Problem& known) {
    return known.path == path && known.origin.str() == origin.str() && (!path.empty() || known.message == message);
  });
  if (!is_repeat) problems_.push_back({origin, std::move(path), std::move(message)});
  if (problems_.size() >= most_problems) throw_if_any();
}

bool Problems::concern(std::string_view path) const {
  const auto is_within = [&](const std::string& other) { return other == path || other.starts_with(cat(path, '.')); };
  return std::ranges::any_of(problems_, is_within, &Problem::path) || std::ranges::any_of(marked_, is_within);
}

void Problems::throw_if_any() const {
  if (problems_.empty()) return;
  constexpr std::size_t most_shown = 50;
  std::vector<Problem> sorted = problems_;
  std::ranges::stable_sort(sorted, {}, [](const Problem& problem) {
    const Origin& origin = problem.origin;
    return std::tuple(!origin.is_file(), origin.is_file() ? origin.source : "", origin.line);
  });
  std::vector<std::string> lines;
  for (const auto& [origin, path, message] : sorted) {
    if (lines.size() == most_shown) {
      lines.push_back(
          cat("and ", sorted.size() >= most_problems ? "at least " : "", sorted.size() - most_shown, " more"));
      break;
    }
    std::string place;
    if (!origin.is_default()) place += origin.str() + ": ";
    if (!path.empty()) place += path + ": ";
    lines.push_back(place + message);
  }
  throw Error(ExitCode::bad_recipe, join(lines, "\n"));
}

}  // namespace trainctl
