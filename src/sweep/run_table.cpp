#include "sweep/run_table.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/log.h"
#include "config/yaml_reader.h"
#include "config/yaml_writer.h"
#include "core/metrics.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

Cell cell_of(const Node& value) {
  if (value.is(Node::Kind::null)) return {};
  if (!value.is(Node::Kind::scalar)) return {to_flow_yaml(value)};
  double number = 0;
  const std::string& text = value.text;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return !value.is_text && error == std::errc{} && end == text.data() + text.size() && std::isfinite(number)
             ? Cell::of(number)
             : Cell{text};
}

/// A mapping of mappings is a choice. Its own cell holds the names, and a lone name is left out of the paths under
/// it, so that the rates of two optimizers share the column `optimizer.lr`.
void flatten(const Node& mapping, const std::string& parent, std::map<std::string, Cell>& cells) {
  for (const Node& value : mapping.children) {
    const std::string path = dotted(parent, value.key);
    const auto is_mapping = [](const Node& node) { return node.is(Node::Kind::mapping); };
    if (!is_mapping(value)) {
      cells[path] = cell_of(value);
    } else if (!std::ranges::all_of(value.children, is_mapping)) {
      flatten(value, path, cells);
    } else {
      std::vector<std::string> names;
      for (const Node& entry : value.children) {
        names.push_back(entry.key);
        flatten(entry, value.children.size() == 1 ? path : dotted(path, entry.key), cells);
      }
      cells[path] = {join(names, " ")};
    }
  }
}

RunRecord read_run(const fs::path& folder, std::string name) {
  RunRecord run{.name = std::move(name), .folder = folder};
  try {
    if (!path_exists(RunFolder::result_file(folder))) {
      run.status = RunFolder::is_live(folder) ? "running" : "killed";
    } else if (!run.read_result(read_run_file(RunFolder::result_file(folder)))) {
      throw Error(ExitCode::bad_data, RunFolder::result_file(folder), ": not a result that trainctl wrote");
    }
    run.read_settings(read_run_file(RunFolder::recipe_file(folder)));
    run.subject = RunIdentity::read(folder).stamps.subject;
  } catch (const Error& error) {
    log::warning(error.what());
    if (run.status.empty()) run.status = "unreadable";
  }
  return run;
}

void collect_runs(const fs::path& folder, const fs::path& name, std::vector<RunRecord>& runs) {
  constexpr std::ptrdiff_t deepest = 8;
  if (path_exists(RunFolder::recipe_file(folder)) && RunFolder::is_used(folder)) {
    runs.push_back(read_run(folder, name.empty() ? fs::canonical(folder).filename() : name));
    return;
  }
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const bool goes_deeper = !entry.is_symlink(ignored) || RunFolder::is_used(entry);
    if (entry.is_directory(ignored) && goes_deeper && std::distance(name.begin(), name.end()) < deepest) {
      collect_runs(entry, name / entry.path().filename(), runs);
    }
  }
}

void sort_best_first(std::vector<RunRecord>& runs) {
  const auto score = [](const RunRecord& run) { return run.goal ? run.value_of(run.goal->metric) : std::nan(""); };
  std::ranges::sort(runs, {}, &RunRecord::name);
  const auto end =
      std::ranges::stable_partition(runs, [&](const RunRecord& run) { return !std::isnan(score(run)); }).begin();
  for (auto first = runs.begin(); first != end;) {
    const RunRecord& leader = *first;
    const Direction direction = leader.goal.value().direction;
    const auto last =
        std::stable_partition(first + 1, end, [&](const RunRecord& run) { return run.is_comparable_to(leader); });
    std::stable_sort(first, last,
                     [&](const RunRecord& a, const RunRecord& b) { return improves(direction, score(a), score(b)); });
    first = last;
  }
}

}  // namespace

std::string read_run_file(const fs::path& path) {
  constexpr std::size_t largest_file = 1U << 20U;
  return path_exists(path) ? File::to_read(path, ExitCode::bad_data).take(largest_file) : "";
}

bool RunRecord::read_result(std::string_view json) {
  const auto result = nlohmann::json::parse(json, nullptr, false);
  if (!result.is_object() || !result.value("status", nlohmann::json()).is_string()) return false;
  status = result["status"];
  error = result.value("error", nlohmann::json()).is_string() ? result["error"] : "";
  nlohmann::json numbers = result.value("metrics", nlohmann::json());
  if (!numbers.is_object()) numbers = nlohmann::json::object();
  if (const nlohmann::json best = result.value("best_metrics", nlohmann::json()); best.is_object()) {
    for (const auto& [key, value] : best.items()) {
      if (key.starts_with("metrics/")) numbers[key] = value;
    }
  }
  goal.reset();
  if (const nlohmann::json metric = result.value("best_metric", nlohmann::json()); metric.is_string()) {
    goal = {metric, result.value("best_mode", nlohmann::json()) == "min" ? Direction::min : Direction::max};
  }
  for (const char* counter : {"epoch", "batch"}) numbers[counter] = result.value(counter, nlohmann::json());
  outcome.clear();
  for (const auto& [key, value] : numbers.items()) outcome[key] = value.is_number() ? Cell::of(value) : Cell{};
  return true;
}

double RunRecord::value_of(const std::string& metric) const {
  const auto cell = outcome.find(metric);
  return cell != outcome.end() ? cell->second.number.value_or(std::nan("")) : std::nan("");
}

bool RunRecord::is_comparable_to(const RunRecord& other) const {
  const auto has_score = [](const RunRecord& run) { return run.goal && !std::isnan(run.value_of(run.goal->metric)); };
  return has_score(*this) && has_score(other) && subject == other.subject && goal->metric == other.goal->metric &&
         goal->direction == other.goal->direction;
}

void RunRecord::read_settings(const std::string& recipe_yaml) {
  Problems problems;
  flatten(parse_yaml(recipe_yaml, {name + "/recipe.yaml", 1}, problems), "", settings);
  problems.throw_if_any();
}

std::vector<RunRecord> find_runs(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) {
    throw Error(ExitCode::bad_data, folder, path_exists(folder) ? ": is not a folder" : ": no such folder",
                "; name the output_dir of some runs");
  }
  std::vector<RunRecord> runs;
  collect_runs(folder, {}, runs);
  sort_best_first(runs);
  return runs;
}

bool have_several_subjects(const std::vector<RunRecord>& runs) {
  std::set<std::string> subjects;
  for (const RunRecord& run : runs) subjects.insert(run.subject);
  subjects.erase("");
  return subjects.size() > 1;
}

std::vector<std::string> differing_keys(const std::vector<RunRecord>& runs) {
  std::map<std::string, std::set<std::string>> values;
  for (const RunRecord& run : runs) {
    for (const auto& [key, cell] : run.settings) values[key].insert(cell.text);
  }
  std::vector<std::string> keys;
  for (const auto& [key, seen] : values) {
    if (seen.size() > 1 && key != "run_name" && key != "output_dir" && key != "autoresume") keys.push_back(key);
  }
  return keys;
}

Table tabulate(const std::vector<RunRecord>& runs) {
  const std::vector<std::string> keys = differing_keys(runs);
  std::set<std::string> metrics;
  std::set<std::string> deviations;
  for (const RunRecord& run : runs) {
    for (const auto& [key, cell] : run.outcome) {
      if (key.find('/') == std::string::npos || key.ends_with("/samples") || key.starts_with(baseline_prefix)) continue;
      (key.starts_with("deviation/") ? deviations : metrics).insert(key);
    }
  }
  const bool shows_data = have_several_subjects(runs);
  Table table{.columns = {"run", "status"}};
  if (shows_data) table.columns.emplace_back("data");
  table.columns.insert(table.columns.end(), keys.begin(), keys.end());
  const std::size_t first_outcome = table.columns.size();
  table.columns.insert(table.columns.end(), {"epoch", "batch"});
  table.columns.insert(table.columns.end(), metrics.begin(), metrics.end());
  table.columns.insert(table.columns.end(), deviations.begin(), deviations.end());
  for (const RunRecord& run : runs) {
    auto& row = table.rows.emplace_back(std::vector<Cell>{{run.name}, {run.status}});
    if (shows_data) row.push_back({run.subject.substr(0, 6)});
    while (row.size() < table.columns.size()) {
      const auto& source = row.size() < first_outcome ? run.settings : run.outcome;
      const auto cell = source.find(table.columns[row.size()]);
      row.push_back(cell != source.end() ? cell->second : Cell{});
    }
  }
  return table;
}

std::size_t find_column(const Table& table, const std::string& name) {
  std::vector<std::string> matches;
  for (const std::string& column : table.columns) {
    if (lower(column).ends_with('/' + lower(name)) || lower(column).ends_with('.' + lower(name)) ||
        column.starts_with(name + '/')) {
      matches.push_back(column);
    }
  }
  if (matches.size() > 1) {
    std::erase_if(matches, [](const std::string& column) { return column.starts_with("metrics/train/"); });
  }
  if (std::ranges::count(table.columns, name) > 0) matches = {name};
  if (matches.size() != 1) {
    throw BadValue(name, matches.empty() ? " is not a column" : " is ambiguous", "; choose from ",
                   join(matches.empty() ? table.columns : matches, ", "));
  }
  return static_cast<std::size_t>(std::ranges::find(table.columns, matches[0]) - table.columns.begin());
}

std::string render_table(const Table& table, const std::string& format) {
  if (format == "table") return table.to_text() + '\n';
  if (format == "csv") return table.to_csv() + '\n';
  if (format == "json") return table.to_json() + '\n';
  throw Error(ExitCode::bad_recipe, "--format: ", format, " is not a format; choose from table, csv, json");
}

}  // namespace trainctl
