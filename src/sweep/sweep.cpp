#include "sweep/sweep.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/log.h"
#include "base/signals.h"
#include "metrics/registry.h"
#include "sweep/folds.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

bool has_finished(const Point& point) { return point.record.has_finished(); }
bool can_be_ranked(const RunRecord& run) { return run.has_finished() || run.status == "paused"; }

void require_own_save_folders(const std::vector<Point>& points) {
  std::set<fs::path> folders;
  for (const Point& point : points) {
    if (point.save_folder.empty() || folders.insert(point.save_folder).second) continue;
    throw Error(ExitCode::bad_recipe, "save_folder: only one run at a time can save in ", point.save_folder,
                "; put {run_name} in it, or leave -j out");
  }
}

std::string ranking_metric(const std::vector<Point>& points, const SweepSettings& settings) {
  const std::string& wanted = settings.metric;
  std::vector<std::string> known = points.front().evaluation_keys;
  const bool is_open = points.front().has_open_metrics && !known.empty() && !wanted.empty();
  known.emplace_back("loss/train");
  try {
    const auto is_meant = [&](const std::string& key) {
      return key == wanted || lower(key).ends_with('/' + lower(wanted));
    };
    if (!is_open || std::ranges::any_of(known, is_meant)) {
      return wanted.empty() ? known.front() : find_metric(wanted, known);
    }
    // Only the first run will tell whether there is such a metric.
    const std::string key =
        wanted.starts_with("metrics/") ? wanted : known[0].substr(0, known[0].rfind('/') + 1) + wanted;
    direction_of(key, settings.direction, "--mode");
    return key;
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_recipe, "--metric: ", error.what());
  }
}

class Sweep {
 public:
  Sweep(std::vector<Point> points, const SweepSettings& settings)
      : points_(std::move(points)),
        settings_(settings),
        metric_(ranking_metric(points_, settings)),
        direction_(settings.direction.value_or(usual_direction(metric_))) {
    for (Point& point : points_) ranking_.push_back(&point);
  }

  SweepOutcome run() {
    const std::int64_t factor = settings_.halving;
    std::vector<std::string> rounds = settings_.pauses;
    rounds.emplace_back();

    // Those who drop out stay behind the survivors, in the order of the round that they lost.
    std::span<Point*> survivors = ranking_;
    for (const std::string& pause_at : rounds) {
      run_round(survivors, pause_at);
      resolve_metric();
      std::ranges::stable_sort(survivors, [&](const Point* a, const Point* b) {
        return improves(direction_, score(a->record), score(b->record));
      });
      if (pause_at.empty() || is_interrupted()) break;
      if (have_several_subjects(records())) {
        throw Error(ExitCode::bad_recipe,
                    "--halving: the runs are scored on different data, so none can be said to "
                    "lose; give all the same val_dataset, or sweep each data set by itself");
      }
      const std::int64_t able =
          std::ranges::count_if(survivors, [](const Point* point) { return can_be_ranked(point->record); });
      const auto kept = static_cast<std::size_t>(std::min(able, (std::ssize(survivors) + factor - 1) / factor));
      for (Point* point : survivors.subspan(kept)) {
        if (point->record.status == "paused") point->record.status = "pruned";
      }
      survivors = survivors.first(kept);
    }
    return outcome();
  }

 private:
  /// Which metrics there are depends on the data, so the default is that of the first point that has given any.
  void resolve_metric() {
    const auto judged = std::ranges::find_if(points_, [](const Point& point) { return point.record.goal.has_value(); });
    const std::optional<Goal> own = judged != points_.end() ? judged->record.goal : std::nullopt;
    const std::vector<std::string>& keys = points_.front().evaluation_keys;
    const auto given = std::ranges::find_if(keys, [&](const std::string& key) {
      return std::ranges::any_of(points_, [&](const Point& point) { return point.record.outcome.contains(key); });
    });
    if (settings_.metric.empty() && given != keys.end()) metric_ = own ? own->metric : *given;
    if (own && points_.front().has_open_metrics && !settings_.metric.empty()) {
      std::vector<std::string> measured;
      for (const auto& [key, value] : judged->record.outcome) measured.push_back(key);
      try {
        metric_ = find_metric(settings_.metric, measured);
      } catch (const BadValue& error) {
        throw Error(ExitCode::bad_recipe, "--metric: ", error.what());
      }
    }
    direction_ =
        settings_.direction.value_or(own && own->metric == metric_ ? own->direction : usual_direction(metric_));
  }

  double score(const RunRecord& run) const { return can_be_ranked(run) ? run.value_of(metric_) : std::nan(""); }

  bool is_interrupted() const {
    return !stop_signal().empty() ||
           std::ranges::any_of(points_, [](const Point& point) { return point.record.status == "interrupted"; });
  }

  /// A round's result is kept, because a survivor's own result.json moves on.
  static fs::path round_file(const Point& point, const std::string& pause_at) {
    return point.folder / cat("result-at-", pause_at, ".json");
  }

  static bool recall(Point& point, const std::string& pause_at) {
    point.record.subject = RunIdentity::read(point.folder).stamps.subject;
    if (!pause_at.empty()) return point.record.read_result(read_run_file(round_file(point, pause_at)));
    if (!point.has_same_data) return false;  // `fit` will find out.
    Point earlier{.record = {.name = point.record.name}};
    if (!earlier.record.read_result(read_run_file(RunFolder::result_file(point.folder))) || !has_finished(earlier)) {
      return false;
    }
    earlier.record.read_settings(read_run_file(RunFolder::recipe_file(point.folder)));
    const auto is_unchanged = [&](const auto& setting) {
      // One that cannot resume would start afresh, and only another length is worth that.
      return (!point.can_resume && setting.first != "max_duration") || setting.first == "autoresume" ||
             setting.first == "save_overwrite" || setting.first == "accept_changed_data" ||
             earlier.record.settings[setting.first].text == setting.second.text;
    };
    if (!std::ranges::all_of(point.record.settings, is_unchanged)) return false;
    point.record.status = earlier.record.status;
    point.record.outcome = earlier.record.outcome;
    point.record.goal = earlier.record.goal;
    return true;
  }

  void run_round(std::span<Point*> survivors, const std::string& pause_at) {
    std::vector<Point*> waiting;
    std::ranges::copy_if(survivors, std::back_inserter(waiting),
                         [&](Point* point) { return !recall(*point, pause_at); });
    log::info(survivors.size(), survivors.size() == 1 ? " run" : " runs", pause_at.empty() ? "" : " up to " + pause_at,
              ", of which ", survivors.size() - waiting.size(), " done before");
    std::vector<Launch> launches;
    for (const Point* point : waiting) {
      Launch& launch = launches.emplace_back(point->arguments, point->folder, point->may_use_gpu);
      launch.arguments.insert(launch.arguments.begin(), "fit");
      if (!pause_at.empty()) launch.arguments.push_back("--pause-at=" + pause_at);
    }
    std::size_t done = 0;
    launch_all(launches, settings_.sharing, [&](const ChildExit& child_exit) {
      const std::string& line = child_exit.last_line;
      Point& point = *waiting[child_exit.position];
      point.exit_code = child_exit.code;
      RunRecord& record = point.record;
      if (!record.read_result(line)) {
        record.status = stop_signal().empty() ? "killed" : "interrupted";
        record.error = cat("it ended without a result; see ", point.folder / "console.log");
      }
      record.subject = RunIdentity::read(point.folder).stamps.subject;
      if (!pause_at.empty() && can_be_ranked(point.record)) write_file(round_file(point, pause_at), line + '\n');
      resolve_metric();
      const double value = score(record);
      std::string outcome = record.status;
      if (!std::isnan(value)) outcome += cat(", ", metric_, ' ', significant(value, 5));
      if (!record.error.empty()) outcome += ": " + record.error;
      ++done;
      log::info('[', done, '/', waiting.size(), "] ", record.name, ": ", outcome);
    });
  }

  std::vector<RunRecord> records() const {
    std::vector<RunRecord> all(ranking_.size());
    std::ranges::transform(ranking_, all.begin(), &Point::record);
    return all;
  }

  std::vector<RunRecord> means() const {
    std::vector<RunRecord> rows;
    std::vector<RunRecord> folds;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      folds.push_back(points_[i].record);
      if (i + 1 < points_.size() && points_[i + 1].row_name == points_[i].row_name) continue;
      rows.push_back(mean_of_folds(std::exchange(folds, {}), points_[i].row_name));
    }
    std::ranges::stable_sort(
        rows, [&](const RunRecord& a, const RunRecord& b) { return improves(direction_, score(a), score(b)); });
    return rows;
  }

  /// Each set of data has a ranking of its own.
  SweepOutcome outcome() const {
    std::vector<RunRecord> rows = settings_.has_folds ? means() : records();
    if (have_several_subjects(rows)) {
      log::warning("the runs are scored on different data, so each is ranked only among those of the same `data`");
      std::ranges::stable_sort(rows, std::greater(), &RunRecord::subject);
    }
    SweepOutcome result{tabulate(rows), exit_code()};
    result.table.columns.insert(result.table.columns.begin(), "rank");
    std::map<std::string, double> ranks;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      auto& row = result.table.rows[i];
      row.insert(row.begin(), std::isnan(score(rows[i])) ? Cell{} : Cell::of(++ranks[rows[i].subject]));
    }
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
  if (settings.sharing.devices && std::ranges::none_of(points, &Point::may_use_gpu)) {
    throw Error(ExitCode::bad_recipe,
                "--devices: names GPUs, but every run is on the CPU; add device=gpu, or remove it");
  }
  if (settings.sharing.at_once > 1) require_own_save_folders(points);
  return Sweep(std::move(points), settings).run();
}

}  // namespace trainctl
