#include "report/plot_view.h"

#include <algorithm>
#include <cmath>

#include "base/json_text.h"
#include "report/stored_json.h"

namespace trainctl {
namespace {

using nlohmann::json;

/// Null if it is damaged. Points that a plot could not tell apart are left out.
json precision_recall_view(const json& curve) {
  constexpr double pixel = 1.0 / 300;
  const auto is_share = [](const json& number) { return number.is_number() && number >= 0 && number <= 1; };
  const auto is_point = [&](const json& point) {
    return point.is_array() && point.size() == 2 && std::ranges::all_of(point, is_share);
  };
  const json& points = member(curve, "points");
  const json& name = member(curve, "positive_class");
  if (!name.is_string() || !points.is_array() || !std::ranges::all_of(points, is_point)) return {};

  json view = {{"positiveClass", shortened(name, 40)}, {"points", json::array()}};
  double last_recall = -1;
  for (const auto& [recall, precision] : points.get<std::vector<std::array<double, 2>>>()) {
    if (recall - last_recall < pixel && recall < 1) continue;
    view["points"].push_back({std::round(1e4 * recall) / 1e4, std::round(1e4 * precision) / 1e4});
    last_recall = recall;
  }
  return view;
}

/// Null if it is damaged.
json histogram_view(const json& histogram) {
  const json& low = member(histogram, "low");
  const json& high = member(histogram, "high");
  const json& bins = member(histogram, "bins");
  if (!low.is_number() || !high.is_number() || low >= high || !bins.is_number_unsigned()) return {};
  const std::optional<CountedCells> cells = counted_cells(member(histogram, "counts"), bins);
  if (!cells) return {};
  return {{"low", low}, {"high", high}, {"bins", bins}, {"counts", *cells}};
}

}  // namespace

std::string plot_views(const fs::path& file) {
  const json stored = read_evaluation_file(file);
  json views = json::array();
  const auto add = [&](const char* kind, const auto& view_from) {
    for (const auto& [label, plot] : member(stored, kind).items()) {
      json& view = views.emplace_back(view_from(plot));
      if (view.is_null()) throw left_out(file, cat(": ", kind, ": ", in_quotes(label), " is not as trainctl wrote it"));
      view["label"] = label;
      view["batch"] = stored["batch"];
    }
  };
  add("precision_recall", precision_recall_view);
  add("predicted_against_true", histogram_view);
  return views.dump();
}

}  // namespace trainctl
