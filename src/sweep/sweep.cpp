#include "sweep/sweep.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "base/signals.h"
#include "sweep/launcher.h"
#include "train/run_folder.h"

namespace trainctl {
namespace {

bool has_finished(const Point& point) {
  return point.record.status == "finished" || point.record.status == "stopped_early";
}
bool is_in_the_race(const Point& point) { return has_finished(point) || point.record.status == "paused"; }

std::string ranking_metric(const std::vector<Point>& points, const std::string& wanted) {
  std::vector<std::string> known = points.front().evaluation_keys;
  known.emplace_back("loss/train");
  try {
    return wanted.empty() ? known.front() : find_metric(wanted, known);
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_recipe, "--metric: ", error.what());
  }
}

class Sweep {
 public:
  Sweep(std::vector<Point> points, const SweepSettings& settings)
      : points_(std::move(points)),
        settings_(settings),
        metric_(ranking_metric(points_, settings.metric)),
        direction_(settings.direction.value_or(usual_direction(metric_))) {
    for (Point& point : points_) ranking_.push_back(&point);
  }

  SweepOutcome run() {
    const std::int64_t factor = settings_.halving;
    std::vector<std::string> rounds = settings_.pauses;
    rounds.emplace_back();

    // Those who drop out stay behind the survivors, in the order of the round that they lost.
    std::span<Point*> racing = ranking_;
    for (const std::string& pause_at : rounds) {
      run_round(racing, pause_at);
      if (settings_.metric.empty()) settle_metric();
      std::ranges::stable_sort(
          racing, [&](const Point* a, const Point* b) { return improves(direction_, score(*a), score(*b)); });
      if (pause_at.empty() || is_interrupted()) break;
      const std::int64_t able =
          std::ranges::count_if(racing, [](const Point* point) { return is_in_the_race(*point); });
      const auto kept = static_cast<std::size_t>(std::min(able, (std::ssize(racing) + factor - 1) / factor));
      for (Point* point : racing.subspan(kept)) {
        if (point->record.status == "paused") point->record.status = "pruned";
      }
      racing = racing.first(kept);
    }
    return outcome();
  }

 private:
  /// Which metrics there are depends on the data, so the default is the first that a point has given.
  void settle_metric() {
    for (const std::string& key : points_.front().evaluation_keys) {
      if (std::ranges::none_of(points_, [&](const Point& point) { return point.record.outcome.contains(key); })) {
        continue;
      }
      metric_ = key;
      direction_ = settings_.direction.value_or(usual_direction(key));
      return;
    }
  }

  double score(const Point& point) const {
    const auto cell = point.record.outcome.find(metric_);
    return is_in_the_race(point) && cell != point.record.outcome.end() ? cell->second.number.value_or(std::nan(""))
                                                                       : std::nan("");
  }

  bool is_interrupted() const {
    return !stop_signal().empty() ||
           std::ranges::any_of(points_, [](const Point& point) { return point.record.status == "interrupted"; });
  }

  /// A round's result is kept, because a survivor's own result.json moves on.
  static fs::path round_file(const Point& point, const std::string& pause_at) {
    return point.folder / cat("result-at-", pause_at, ".json");
  }

  static bool recall(Point& point, const std::string& pause_at) {
    if (!pause_at.empty()) return point.record.read_result(read_run_file(round_file(point, pause_at)));
    Point earlier{.record = {.name = point.record.name}};
    if (!earlier.record.read_result(read_run_file(RunFolder::result_file(point.folder))) || !has_finished(earlier)) {
      return false;
    }
    earlier.record.read_settings(read_run_file(RunFolder::recipe_file(point.folder)));
    const auto is_unchanged = [&](const auto& setting) {
      // One that cannot resume would start afresh, and only another length is worth that.
      return (!point.can_resume && setting.first != "max_duration") || setting.first == "autoresume" ||
             setting.first == "save_overwrite" || earlier.record.settings[setting.first].text == setting.second.text;
    };
    if (!std::ranges::all_of(point.record.settings, is_unchanged)) return false;
    point.record.status = earlier.record.status;
    point.record.outcome = earlier.record.outcome;
    return true;
  }

  void run_round(std::span<Point*> racing, const std::string& pause_at) {
    std::vector<Point*> waiting;
    std::ranges::copy_if(racing, std::back_inserter(waiting), [&](Point* point) { return !recall(*point, pause_at); });
    log::info(racing.size(), racing.size() == 1 ? " run" : " runs", pause_at.empty() ? "" : " up to " + pause_at,
              ", of which ", racing.size() - waiting.size(), " done before");
    std::vector<Launch> launches;
    for (const Point* point : waiting) {
      Launch& launch = launches.emplace_back(point->arguments, point->folder);
      launch.arguments.insert(launch.arguments.begin(), "fit");
      if (!pause_at.empty()) launch.arguments.push_back("--pause-at=" + pause_at);
    }
    std::size_t done = 0;
    launch_all(launches, settings_.at_once, [&](const Ending& ending) {
      const std::string& line = ending.last_line;
      Point& point = *waiting[ending.position];
      point.exit_code = ending.code;
      RunRecord& record = point.record;
      if (!record.read_result(line)) {
        record.status = stop_signal().empty() ? "killed" : "interrupted";
        record.error = cat("it ended without a result; see ", point.folder / "console.log");
      }
      if (!pause_at.empty() && is_in_the_race(point)) write_file(round_file(point, pause_at), line + '\n');
      if (settings_.metric.empty()) settle_metric();
      const double value = score(point);
      log::info('[', ++done, '/', waiting.size(), "] ", record.name, ": ", record.status,
                std::isnan(value) ? "" : cat(", ", metric_, ' ', significant(value, 5)),
                record.error.empty() ? "" : ": ", record.error);
    });
  }

  SweepOutcome outcome() const {
    std::vector<RunRecord> records(ranking_.size());
    std::ranges::transform(ranking_, records.begin(), &Point::record);
    SweepOutcome result{tabulate(records)};
    result.table.columns.insert(result.table.columns.begin(), "rank");
    for (std::size_t i = 0; i < ranking_.size(); ++i) {
      auto& row = result.table.rows[i];
      row.insert(row.begin(), std::isnan(score(*ranking_[i])) ? Cell{} : Cell::of(static_cast<double>(i + 1)));
    }
    result.code = exit_code();
    return result;
  }

  /// Divergence is a finding of a sweep, unless nothing else came of it.
  ExitCode exit_code() const {
    if (is_interrupted()) {
      log::failure("the sweep was interrupted; the same command continues it");
      return ExitCode::interrupted;
    }
    for (const Point& point : points_) {
      if (point.record.status == "failed" || point.record.status == "killed") return point.exit_code;
    }
    return std::ranges::any_of(points_, has_finished) ? ExitCode::ok : ExitCode::diverged;
  }

  std::vector<Point> points_;
  std::vector<Point*> ranking_;
  const SweepSettings& settings_;
  std::string metric_;
  Direction direction_;
};

}  // namespace

std::vector<std::string> halving_pauses(std::int64_t points, std::int64_t halving) {
  std::vector<std::string> pauses;
  for (double share = 1; (points /= halving) > 0;) {
    share /= static_cast<double>(halving);
    pauses.insert(pauses.begin(), shortest(share) + "dur");
  }
  return pauses;
}

SweepOutcome run_sweep(std::vector<Point> points, const SweepSettings& settings) {
  return Sweep(std::move(points), settings).run();
}

}  // namespace trainctl
