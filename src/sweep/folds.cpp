#include "sweep/folds.h"

#include <cmath>

namespace trainctl {

RunRecord mean_of_folds(const std::vector<RunRecord>& folds, const std::string& name) {
  RunRecord mean = folds.front();
  mean.name = name;
  mean.status = have_several_subjects(folds) ? "data_changed" : "finished";
  mean.settings.erase("val_fold");
  mean.outcome.clear();
  for (const RunRecord& fold : folds) {
    if (!fold.has_finished()) mean.status = fold.status;
  }
  if (!mean.has_finished()) return mean;

  const auto count = static_cast<double>(folds.size());
  const auto cell_of = [](double value) { return std::isfinite(value) ? Cell::of(value) : Cell{}; };
  constexpr std::string_view measured = "metrics/";
  for (const auto& [key, cell] : folds.front().outcome) {
    double sum = 0;
    for (const RunRecord& fold : folds) sum += fold.value_of(key);
    double squares = 0;
    for (const RunRecord& fold : folds) squares += std::pow(fold.value_of(key) - (sum / count), 2);
    mean.outcome[key] = cell_of(sum / count);
    if (key.starts_with(measured)) {
      mean.outcome["deviation/" + key.substr(measured.size())] = cell_of(std::sqrt(squares / (count - 1)));
    }
  }
  return mean;
}

}  // namespace trainctl
