#include "inference/importance.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <numeric>

#include "base/log.h"
#include "base/signals.h"
#include "base/table.h"
#include "base/terminal.h"
#include "core/dataset.h"
#include "core/table_info.h"
#include "metrics/metric_set.h"
#include "metrics/registry.h"

namespace trainctl {
namespace {

constexpr std::int64_t shuffles = 5;
constexpr std::int64_t most_rows = 10'000;
constexpr std::int64_t rows_at_a_time = 1024;

/// Some numbers in one of a batch's inputs.
struct InputRange {
  std::size_t input = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// A date is shuffled together with its parts.
std::map<std::string, std::vector<InputRange>> ranges_by_column(const DataInfo& data) {
  const auto input_named = [&](std::string_view name) {
    const auto found = std::ranges::find(data.inputs, name, &TensorInput::name);
    return static_cast<std::size_t>(found - data.inputs.begin());
  };
  std::map<std::string, std::vector<InputRange>> ranges;
  std::int64_t begin = 0;
  for (const Feature& feature : data.table->features) {
    ranges[feature.name].push_back(feature.is_named
                                       ? InputRange{input_named(feature.name), 0, 1}
                                       : InputRange{input_named(row_of_features), begin, begin + feature.width()});
    begin += feature.width();
  }
  return ranges;
}

class Shuffler {
 public:
  explicit Shuffler(const Assembly& run)
      : model_(run.state.model), evaluator_(run.evaluators.at(0)), key_(run.state.key.with("importance")) {
    const Dataset& data = evaluator_.loader.dataset();
    rows_.resize(static_cast<std::size_t>(data.size()));
    std::iota(rows_.begin(), rows_.end(), 0);
    if (data.size() <= most_rows) return;
    key_.shuffle(rows_);
    rows_.resize(most_rows);
  }

  std::int64_t size() const { return std::ssize(rows_); }

  /// Signed so that more is better. All columns are shuffled alike, which makes their losses easier to compare.
  Numbers measure(std::span<const InputRange> ranges, std::int64_t shuffle) const {
    std::vector<std::int64_t> donors = rows_;
    key_.with(shuffle).shuffle(donors);
    MetricOptions options = model_.objective->metric_options();
    options.positive_class = evaluator_.positive_class;
    MetricSet measured(evaluator_.metrics, options, {});
    for (std::int64_t first = 0; first < size(); first += rows_at_a_time) {
      throw_if_stop_requested();
      Batch batch = gather(rows_, first);
      const Batch other = gather(donors, first);
      for (const auto& [input, begin, end] : ranges) {
        batch.inputs[input].slice(1, begin, end).copy_(other.inputs[input].slice(1, begin, end));
      }
      model_.score(model_.forward_for_loss(batch, Mode::eval), batch,
                   [&](const Scored& scored) { measured.update(scored); });
    }
    measured.summarise();
    Numbers scores;
    for (std::size_t place = 0; const auto& [name, value] : measured.values()) {
      const Metric& metric = *evaluator_.metrics[place++];
      // Nothing says which way a model's own numbers are better, unless their names do.
      const Direction direction = metric.part ? usual_direction(metric_key("eval", name)) : metric.direction;
      if (!metric.is_required) scores[name] = direction == Direction::max ? value : -value;
    }
    return scores;
  }

 private:
  Batch gather(std::span<const std::int64_t> rows, std::int64_t first) const {
    const auto count = static_cast<std::size_t>(std::min(rows_at_a_time, size() - first));
    return evaluator_.loader.dataset().gather(rows.subspan(static_cast<std::size_t>(first), count), std::nullopt);
  }

  const Model& model_;
  const Evaluator& evaluator_;
  RandomKey key_;
  std::vector<std::int64_t> rows_;
};

struct ColumnImportance {
  std::string column;
  Numbers losses;
  double spread = 0;  ///< The standard deviation of the leading metric's loss.
};

ColumnImportance importance_of(const Shuffler& shuffler, std::span<const InputRange> ranges, const Numbers& intact,
                               const std::string& leading) {
  ColumnImportance importance;
  double squares = 0;
  for (std::int64_t shuffle = 0; shuffle < shuffles; ++shuffle) {
    const Numbers scores = shuffler.measure(ranges, shuffle);
    for (const auto& [name, score] : scores) importance.losses[name] += (intact.at(name) - score) / shuffles;
    squares += std::pow(intact.at(leading) - scores.at(leading), 2) / shuffles;
  }
  importance.spread = std::sqrt(std::max(squares - std::pow(importance.losses.at(leading), 2), 0.0));
  return importance;
}

}  // namespace

std::vector<std::pair<std::string, Numbers>> permutation_importance(const Assembly& run, const std::string& goal) {
  const at::NoGradGuard no_grad;
  const Shuffler shuffler(run);
  const Numbers intact = shuffler.measure({}, 0);
  std::string leading = goal.substr(goal.rfind('/') + 1);
  if (!intact.contains(leading)) leading = run.evaluators[0].metrics[0]->name;

  std::vector<ColumnImportance> all;
  for (const auto& [column, ranges] : ranges_by_column(run.data)) {
    all.emplace_back(importance_of(shuffler, ranges, intact, leading)).column = column;
  }
  std::ranges::stable_sort(all, std::greater(), [&](const ColumnImportance& one) {
    return std::isnan(one.losses.at(leading)) ? HUGE_VAL : one.losses.at(leading);
  });
  Table table{.columns = {"column", leading + " worse by", "std"}};
  std::vector<std::pair<std::string, Numbers>> by_column;
  for (const auto& [column, losses, spread] : all) {
    table.rows.push_back({{column}, Cell::of(losses.at(leading)), Cell::of(spread)});
    by_column.emplace_back(column, losses);
  }
  log::info("each column is shuffled ", shuffles, " times among ", counted(shuffler.size(), "row"), " of ",
            run.evaluators[0].label);
  print_line(Stream::err, table.to_text());
  return by_column;
}

}  // namespace trainctl
