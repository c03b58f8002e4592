#include "callbacks/diagnostics_log.h"

#include <cmath>

#include "base/files.h"
#include "base/json_text.h"
#include "base/stopwatch.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

std::size_t side_of(const ConfusionCounts& counts) {
  return static_cast<std::size_t>(std::lround(std::sqrt(counts.size())));
}

/// As [true, predicted, count], without the zeros.
OrderedJson sparse_cells(const ConfusionCounts& counts) {
  const std::size_t side = side_of(counts);
  OrderedJson found = OrderedJson::array();
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0) found.push_back({i / side, i % side, counts[i]});
  }
  return found;
}

class DiagnosticsLog final : public Callback {
 public:
  DiagnosticsLog(fs::path confusion_file, fs::path plots_file, const DataInfo& data,
                 std::function<bool(const State&)> is_best)
      : confusion_file_(std::move(confusion_file)),
        plots_file_(std::move(plots_file)),
        data_(data),
        is_best_(std::move(is_best)) {}

  void observe(Event event, const State& state, CallbackOutput& /*output*/) override {
    if (event == Event::fit_start && state.clock.batch == 0) {
      // Those of a run that is being replaced.
      fs::remove(confusion_file_);
      fs::remove(plots_file_);
    }
    if (event == Event::eval_end && is_best_(state)) {
      unwritten_ = state.diagnostics;
      unwritten_batch_ = state.clock.batch;
    }

    // Each write waits for the disk, and a small run evaluates many times a second.
    constexpr double least_pause = 10;
    if (unwritten_batch_ < 0 || (event != Event::fit_end && since_written_.seconds() < least_pause)) return;
    write_confusions();
    write_plots();
    unwritten_batch_ = -1;
    since_written_.restart();
  }

 private:
  void write_confusions() const {
    OrderedJson counts;
    std::vector<std::string> names;
    for (const auto& [label, diagnostics] : unwritten_) {
      if (diagnostics.confusions.empty()) continue;
      counts[label] = sparse_cells(diagnostics.confusions);
      // A model may have more classes than its data.
      while (names.size() < side_of(diagnostics.confusions)) names.push_back(data_.target.name_of(std::ssize(names)));
    }
    if (counts.empty()) return;
    write_file(confusion_file_,
               json_line({{"batch", unwritten_batch_}, {"classes", names}, {"counts", counts}}) + '\n');
  }

  void write_plots() const {
    OrderedJson plots = {{"batch", unwritten_batch_}};
    for (const auto& [label, diagnostics] : unwritten_) {
      if (!diagnostics.precision_recall.empty()) {
        plots["precision_recall"][label] = {{"positive_class", data_.target.name_of(diagnostics.positive_class)},
                                            {"points", diagnostics.precision_recall}};
      }
      if (!diagnostics.histogram.empty()) {
        plots["predicted_against_true"][label] = {{"low", from_batch_units(diagnostics.range[0])},
                                                  {"high", from_batch_units(diagnostics.range[1])},
                                                  {"bins", side_of(diagnostics.histogram)},
                                                  {"counts", sparse_cells(diagnostics.histogram)}};
      }
    }
    if (plots.size() > 1) write_file(plots_file_, json_line(plots) + '\n');
  }

  double from_batch_units(double value) const {
    const TargetInfo& target = data_.target;
    return target.transform == TargetTransform::identity ? (value * target.stddev) + target.mean : value;
  }

  fs::path confusion_file_;
  fs::path plots_file_;
  const DataInfo& data_;
  std::function<bool(const State&)> is_best_;
  std::map<std::string, Diagnostics> unwritten_;
  std::int64_t unwritten_batch_ = -1;
  Stopwatch since_written_;
};

}  // namespace

std::unique_ptr<Callback> make_diagnostics_log(fs::path confusion_file, fs::path plots_file, const DataInfo& data,
                                               std::function<bool(const State&)> is_best) {
  return std::make_unique<DiagnosticsLog>(std::move(confusion_file), std::move(plots_file), data, std::move(is_best));
}

}  // namespace trainctl
