#include "callbacks/confusion_log.h"

#include <cmath>

#include "base/files.h"
#include "base/json_text.h"
#include "base/stopwatch.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class ConfusionLog final : public Callback {
 public:
  ConfusionLog(fs::path file, const DataInfo& data) : file_(std::move(file)), data_(data) {}

  void observe(Event event, const State& state, CallbackOutput& /*output*/) override {
    if (event == Event::fit_start && state.clock.batch == 0) {
      fs::remove(file_);  // That of a run that is being replaced.
    }
    if (event == Event::eval_end && !state.confusions.empty()) unwritten_batch_ = state.clock.batch;

    // Each write waits for the disk, and a small run evaluates many times a second.
    constexpr double least_pause = 10;
    const bool is_due = event == Event::fit_end || (event == Event::eval_end && since_written_.seconds() > least_pause);
    if (!is_due || unwritten_batch_ < 0) return;
    // A model may have more classes than its data.
    const auto classes = static_cast<std::size_t>(std::lround(std::sqrt(state.confusions.begin()->second.size())));
    std::vector<std::string> names;
    while (names.size() < classes) names.push_back(data_.target.name_of(std::ssize(names)));
    OrderedJson json = {{"batch", std::exchange(unwritten_batch_, -1)}, {"classes", names}};
    for (const auto& [label, counts] : state.confusions) json["counts"][label] = cells(counts, classes);
    write_file(file_, json_line(json) + '\n');
    since_written_.restart();
  }

 private:
  /// As [true class, predicted class, count], without the zeros.
  static OrderedJson cells(const ConfusionCounts& counts, std::size_t classes) {
    OrderedJson found = OrderedJson::array();
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) found.push_back({i / classes, i % classes, counts[i]});
    }
    return found;
  }

  fs::path file_;
  const DataInfo& data_;
  std::int64_t unwritten_batch_ = -1;
  Stopwatch since_written_;
};

}  // namespace

std::unique_ptr<Callback> make_confusion_log(std::filesystem::path file, const DataInfo& data) {
  return std::make_unique<ConfusionLog>(std::move(file), data);
}

}  // namespace trainctl
