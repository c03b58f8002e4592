#include "profiler/time_breakdown.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/table.h"
#include "base/text.h"

namespace trainctl {

std::string_view name_of(Work work) {
  constexpr std::array<std::string_view, 13> names = {
      "data",       "forward", "backward", "optimizer", "communication", "checkpoints", "evaluation",
      "algorithms", "logging", "other",    "layer",     "gradient",      "kernel"};
  return names.at(static_cast<std::size_t>(work));
}

void TimeBreakdown::charge(Work row, const std::string& layer, const std::string& kind, double seconds) {
  rows_.at(static_cast<std::size_t>(row)) += seconds;
  if (layer.empty() || kind == "graph" || (row != Work::forward && row != Work::backward)) return;
  LayerTime& time = layers_.try_emplace(layer, kind).first->second;
  (row == Work::forward ? time.forward : time.backward) += seconds;
}

std::string TimeBreakdown::tables() const {
  const double total = std::accumulate(rows_.begin(), rows_.end(), 0.0);
  const auto a_step = [&](double seconds) { return Cell{fixed(1e3 * seconds / static_cast<double>(steps_), 3)}; };
  const auto share = [&](double seconds) { return Cell{fixed(100 * seconds / total, 1) + '%'}; };

  Table parts{.columns = {"part", "ms a step", "share"}};
  for (std::size_t row = 0; row < rows_.size(); ++row) {
    parts.rows.push_back({{std::string(name_of(static_cast<Work>(row)))}, a_step(rows_.at(row)), share(rows_.at(row))});
  }
  parts.rows.push_back({{"total"}, a_step(total), share(total)});

  constexpr std::size_t most_layers = 10;
  std::vector<std::pair<std::string, LayerTime>> costliest(layers_.begin(), layers_.end());
  std::ranges::stable_sort(costliest, std::greater{},
                           [](const auto& layer) { return layer.second.forward + layer.second.backward; });
  costliest.resize(std::min(costliest.size(), most_layers));
  Table layers{.columns = {"layer", "kind", "forward ms", "backward ms", "share"}};
  for (const auto& [name, time] : costliest) {
    layers.rows.push_back(
        {{name}, {time.kind}, a_step(time.forward), a_step(time.backward), share(time.forward + time.backward)});
  }
  return parts.to_text() + (costliest.empty() ? "" : "\n\n" + layers.to_text());
}

}  // namespace trainctl
