#include "report/page.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/json_text.h"
#include "base/log.h"
#include "page_parts.h"
#include "report/confusion_view.h"
#include "report/curves.h"
#include "sweep/run_table.h"
#include "train/run/run_folder.h"

namespace trainctl {
namespace {

// These keep a page of 100 runs under 5 MB, however long they are.
constexpr std::size_t most_numbers = 240'000;
constexpr std::size_t most_cells = 100'000;
constexpr std::size_t most_other_metrics = 40;
constexpr std::size_t longest_text = 300;

/// Five digits are more than a chart shows.
OrderedJson rounded(double value) {
  return json_value(std::isfinite(value) ? std::strtod(significant(value, 5).c_str(), nullptr) : value);
}

OrderedJson curve_json(const Curve& curve) {
  OrderedJson json;
  for (const Curve::Bucket& one : curve.buckets()) {
    json["step"].push_back(one.step);
    json["mean"].push_back(rounded(one.sum / static_cast<double>(one.count)));
    if (!curve.is_merged()) continue;
    json["low"].push_back(rounded(one.low));
    json["high"].push_back(rounded(one.high));
  }
  return json;
}

/// The most buckets that a curve may have. Short curves leave their share to long ones.
std::size_t longest_curve(const std::vector<RunCurves>& runs) {
  constexpr std::size_t numbers_a_bucket = 4;
  for (std::size_t most = Curve::most_buckets;; most = most * 3 / 4) {
    std::size_t numbers = 0;
    for (const RunCurves& run : runs) {
      for (const auto& [name, curve] : run.by_metric) {
        numbers += numbers_a_bucket * std::min(curve.buckets().size(), most);
      }
    }
    if (numbers <= most_numbers || most <= 8) return most;
  }
}

std::vector<std::string> metric_names(const std::vector<RunCurves>& runs) {
  std::set<std::string> all;
  for (const RunCurves& run : runs) {
    for (const auto& [name, curve] : run.by_metric) {
      if (!curve.buckets().empty()) all.insert(name);
    }
  }
  std::vector<std::string> names(all.begin(), all.end());
  std::ranges::stable_sort(names, {}, rank_of_metric);
  return names;
}

/// One unreadable file does not cost the page.
auto or_nothing(const fs::path& file, const auto& read) -> decltype(read(file)) {
  try {
    // A link that leads nowhere is unreadable, not absent.
    if (std::error_code ignored; fs::exists(fs::symlink_status(file, ignored))) return read(file);
  } catch (const Error& error) {
    log::warning(error.what());
  }
  return {};
}

OrderedJson run_json(const RunRecord& run, const std::vector<Cell>& row, RunCurves& curves, std::size_t longest,
                     std::size_t most_classes) {
  OrderedJson cells = OrderedJson::array();
  for (const Cell& cell : row) {
    cells.push_back(cell.number ? json_value(*cell.number) : OrderedJson(shortened(cell.text, longest_text)));
  }
  OrderedJson named_curves = OrderedJson::array();
  for (auto& [name, curve] : curves.by_metric) {
    curve.shrink_to(longest);
    if (!curve.buckets().empty()) named_curves.push_back(OrderedJson::array({name, curve_json(curve)}));
  }
  const std::string confusions = or_nothing(RunFolder::confusion_file(run.folder),
                                            [&](const fs::path& file) { return confusion_views(file, most_classes); });
  return {{"cells", cells},
          {"error", shortened(run.error, longest_text)},
          {"stepsAnEpoch", curves.steps_an_epoch},
          {"curves", named_curves},
          {"confusions", confusions.empty() ? OrderedJson::array() : OrderedJson::parse(confusions)}};
}

}  // namespace

std::string report_page(const fs::path& folder) {
  const std::vector<RunRecord> runs = find_runs(folder);
  if (runs.empty()) {
    throw Error(ExitCode::bad_data, folder, ": holds no runs; name a run's folder, or the output_dir of some");
  }
  const Table table = tabulate(runs);
  std::vector<RunCurves> curves;
  curves.reserve(runs.size());
  for (const RunRecord& run : runs) {
    curves.push_back(or_nothing(RunFolder::metrics_file(run.folder), [&](const fs::path& file) {
      return read_curves(file, run.status == "running", most_other_metrics);
    }));
  }

  const std::size_t longest = longest_curve(curves);
  const auto most_classes =
      std::clamp<std::size_t>(static_cast<std::size_t>(std::sqrt(most_cells / runs.size())), 10, 30);
  OrderedJson entries = OrderedJson::array();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    entries.push_back(run_json(runs[i], table.rows[i], curves[i], longest, most_classes));
  }

  const std::string data =
      compact_json({{"title", fs::canonical(folder).filename().native()},
                    {"columns", table.columns},
                    {"metrics", metric_names(curves)},
                    {"leavesMetricsOut", std::ranges::any_of(curves, &RunCurves::leaves_metrics_out)},
                    {"runs", entries}});
  // With no `<` in the data, no name can end its element. The script puts names in the page only as text.
  return cat(page_parts::before_data, replace_all(data, "<", "\\u003c"), page_parts::after_data);
}

}  // namespace trainctl
