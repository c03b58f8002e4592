#include "report/page.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/json_text.h"
#include "base/log.h"
#include "inference/sample_gallery.h"
#include "report/confusion_view.h"
#include "report/curves.h"
#include "report/page_parts.h"
#include "report/plot_view.h"
#include "report/stored_json.h"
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
  const std::string plots = or_nothing(RunFolder::plots_file(run.folder), plot_views);
  OrderedJson baselines = OrderedJson::array();
  for (const auto& [name, value] : curves.baselines) baselines.push_back(OrderedJson::array({name, value}));
  return {{"cells", cells},
          {"goal", run.goal ? run.goal->metric : ""},
          {"baselines", baselines},
          {"error", shortened(run.error, longest_text)},
          {"stepsAnEpoch", curves.steps_an_epoch},
          {"curves", named_curves},
          {"confusions", confusions.empty() ? OrderedJson::array() : OrderedJson::parse(confusions)},
          {"plots", plots.empty() ? OrderedJson::array() : OrderedJson::parse(plots)}};
}

std::string base64(std::string_view bytes) {
  std::vector<unsigned char> text((4 * ((bytes.size() + 2) / 3)) + 1);
  EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  return {text.begin(), text.end() - 1};
}

OrderedJson gallery_json(const RunRecord& run) {
  constexpr std::size_t longest_field = 4000;
  constexpr std::size_t most_fields = 200;
  const SampleGallery gallery = sample_gallery(fs::absolute(run.folder));
  OrderedJson samples = OrderedJson::array();
  for (const ShownSample& sample : gallery.samples) {
    OrderedJson fields = OrderedJson::array();
    for (const auto& [title, text] : sample.fields) {
      if (fields.size() < most_fields) fields.push_back(OrderedJson::array({title, shortened(text, longest_field)}));
    }
    OrderedJson pictures = OrderedJson::array();
    for (const auto& [title, png] : sample.pictures) pictures.push_back(OrderedJson::array({title, base64(png)}));
    samples.push_back({{"fields", fields}, {"pictures", pictures}});
  }
  return {{"title", gallery.title},
          {"note", gallery.note},
          {"run", run.name},
          {"isTable", gallery.is_table},
          {"samples", samples}};
}

/// Runs that can be compared stand together, the best first. One that has no rival is not the best of anything.
bool is_best(const std::vector<RunRecord>& runs, std::size_t index) {
  const auto rivals_next = [&](std::size_t at) {
    return at + 1 < runs.size() && runs[at].is_comparable_to(runs[at + 1]);
  };
  return rivals_next(index) && (index == 0 || !rivals_next(index - 1));
}

}  // namespace

std::string report_page(const fs::path& folder, PageOptions options) {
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
    entries.back()["isBest"] = is_best(runs, i);
  }

  const std::string data =
      compact_json({{"title", fs::canonical(folder).filename().native()},
                    {"columns", table.columns},
                    {"keys", differing_keys(runs)},
                    {"reloads", options.reloads},
                    {"gallery", options.has_samples ? gallery_json(runs.front()) : OrderedJson()},
                    {"metrics", metric_names(curves)},
                    {"leavesMetricsOut", std::ranges::any_of(curves, &RunCurves::leaves_metrics_out)},
                    {"runs", entries}});
  // With no `<` in the data, no name can end its element. The script puts names in the page only as text.
  return cat(page_parts::before_data, replace_all(data, "<", "\\u003c"), page_parts::after_data);
}

}  // namespace trainctl
