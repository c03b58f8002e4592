#include "train/best_score.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"

namespace trainctl {
namespace {

std::optional<Checkpoint> header_of_best(const CheckpointDirectory& directory) {
  if (!path_exists(directory.best_file())) return std::nullopt;
  try {
    return read_checkpoint_header(directory.best_file());
  } catch (const Error& error) {
    log::warning(error.what());
    return std::nullopt;
  }
}

void set_aside(const fs::path& file, const Checkpoint& header) {
  const auto name_for = [&](int attempt) {
    return file.parent_path() /
           cat("ba", header.clock.batch, attempt > 1 ? cat('.', attempt) : "", '-', file.filename());
  };
  int attempt = 1;
  while (path_exists(name_for(attempt))) ++attempt;
  fs::rename(file, name_for(attempt));
  log::info("the best checkpoint so far is now ", name_for(attempt), "; to compare it, give it to trainctl eval");
}

}  // namespace

bool BestScore::offer(const Numbers& evaluated, const Clock& clock) {
  const auto now = evaluated.find(goal.metric);
  if (now == evaluated.end()) return false;
  const bool is_later_tie = now->second == value() && clock.sample > sample;
  if (!is_later_tie && !improves(goal.direction, now->second, value())) return false;
  metrics = evaluated;
  std::erase_if(metrics, [](const auto& metric) { return metric.first.starts_with(baseline_prefix); });
  sample = clock.sample;
  has_file = true;
  return true;
}

void BestScore::store_in(Checkpoint& checkpoint) const {
  checkpoint.state["best"] = {{goal.metric, value()}};
  checkpoint.state["best_metrics"] = metrics;
}

BestScore recover_best(const CheckpointDirectory& directory, const Goal& goal, const RunContinuation& from) {
  BestScore best{goal};
  const Checkpoint* resumed = from.resumed;
  const std::optional<Checkpoint> file = header_of_best(directory);
  // The file is asked first, because it can be newer than the checkpoint being resumed. One that an earlier run wrote
  // counts only if this run took it over.
  if (file && (resumed == nullptr || file->started_at == resumed->started_at || knows_a_best(*resumed))) {
    const bool is_comparable =
        file->data_record ? file->data_record->evaluation == from.evaluation : !from.voids_scores;
    if (is_comparable) {
      best.offer(file->numbers("metrics"), file->clock);
    } else {
      set_aside(directory.best_file(), *file);
    }
  } else if (resumed != nullptr && !from.voids_scores) {
    const char* component = resumed->state.contains("best_metrics") ? "best_metrics" : "best";
    best.offer(resumed->numbers(component), resumed->clock);
    if (std::exchange(best.has_file, false)) {
      log::warning(directory.best_file(), ": is gone or damaged, and only a better one will take its place; its ",
                   goal.metric, " was ", significant(best.value(), 4));
    }
  }
  return best;
}

void share_best(BestScore& best) {
  std::vector<std::int64_t> facts = {std::bit_cast<std::int64_t>(best.value()), best.sample};
  dist::share(facts);
  if (dist::is_rank0()) return;
  best.metrics = {{best.goal.metric, std::bit_cast<double>(facts[0])}};
  best.sample = facts[1];
}

bool replaces_best(const CheckpointDirectory& directory, bool keeps_best) {
  const std::optional<Checkpoint> file = header_of_best(directory);
  if (!file) return false;
  if (directory.is_of_this_name(*file)) return true;
  if (!keeps_best || directory.settings().overwrite) return false;
  throw Error(ExitCode::bad_recipe, directory.best_file(), ": belongs to the run ", file->run_name,
              "; put {run_name} in save_folder or save_best_filename");
}

bool knows_a_best(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.numbers("best"), [](const auto& metric) { return !std::isnan(metric.second); });
}

}  // namespace trainctl
