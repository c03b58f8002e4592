#include "train/checkpointer.h"

#include <random>

#include "base/trace.h"
#include "checkpoint/shards.h"
#include "checkpoint/tensor_state.h"
#include "distributed/config.h"
#include "distributed/messages.h"
#include "train/held_out_marks.h"
#include "train/run_folder.h"

namespace trainctl {
namespace {

std::deque<fs::path> own_files(const Shelf& shelf, const Shelved* resumed) {
  std::deque<fs::path> files;
  if (resumed == nullptr || !dist::is_rank0()) return files;
  std::vector<std::string> unreadable;
  for (const Shelved& one : shelf.headers(resumed->checkpoint.started_at, unreadable)) {
    files.push_back(one.path);
    if (one.path == resumed->path) break;  // Any that follow are damaged.
  }
  return files;
}

std::optional<Saver::Sharding> sharding_of(const Assembly& run) {
  if (!run.strategy->is_sharded()) return std::nullopt;
  std::string mark = '-' + hex(std::random_device{}()).substr(8);
  dist::share(mark);
  return Saver::Sharding{run.state.clock.batch, mark};
}

/// The value to beat, or NaN. The best file is asked first, because it can be newer than the checkpoint being resumed.
double best_so_far(const Shelf& shelf, const std::string& metric, const Checkpointer::Start& start) {
  const double none = std::nan("");
  if (!start.keeps_best || !path_exists(shelf.best_file())) return none;
  try {
    const Checkpoint best = read_checkpoint_header(shelf.best_file());
    if (start.resumed == nullptr || best.started_at == start.started_at) return best.number("metrics", metric, none);
    // An earlier run wrote it. It counts only if this run took it over.
    return start.resumed->checkpoint.number("best", metric, none);
  } catch (const Error& error) {
    log::warning(error.what());
    return none;
  }
}

}  // namespace

Artifact with_companions(Artifact artifact, const std::string& run_name, const fs::path& run_folder) {
  for (const std::string& name : other_shards(artifact.file)) {
    artifact.shards.push_back({artifact.file.parent_path() / name, fs::path(artifact.name).replace_filename(name)});
  }
  if (artifact.link_name.empty()) return artifact;
  artifact.companions = {{RunFolder::metrics_file(run_folder), RunFolder::metrics_file(run_name)},
                         {RunFolder::recipe_file(run_folder), RunFolder::recipe_file(run_name)}};
  return artifact;
}

Checkpointer::Checkpointer(const Recipe& recipe, const Shelf& shelf, Assembly& run, const Position& position,
                           MetricsLog* log, const Start& start)
    : shelf_(shelf),
      run_(run),
      position_(position),
      log_(log),
      saver_(shelf, own_files(shelf, start.resumed),
             {.before_writing =
                  [log] {
                    if (log != nullptr) log->sync();
                  },
              .written = [&run, name = recipe.run_name(), folder = recipe.folder()](
                             const Artifact& artifact) { run.hooks.keep(with_companions(artifact, name, folder)); }},
             sharding_of(run)) {
  const SaveSettings& settings = shelf.settings();
  const State& state = run.state;
  if (const Time* time = std::get_if<Time>(&settings.interval.length)) {
    Time length = time->unit == Unit::duration ? run.schedule.value().timeline.unscaled(*time) : *time;
    length.amount = std::max(length.amount, 1.0);
    interval_ = length;
    // A run that stopped before the checkpoint of this step or epoch was offered still owes it.
    const bool is_owed = position.phase == (length.unit == Unit::epoch ? Phase::after_epoch : Phase::after_step);
    intervals_done_ = (state.clock.in(length.unit) - (is_owed ? 1 : 0)) / length.count();
  }
  if (settings.best_metric) {
    best_metric_ = find_metric(*settings.best_metric, metric_keys(run.evaluators));
    best_direction_ = settings.best_mode.value_or(usual_direction(best_metric_));
    best_value_ = best_so_far(shelf, best_metric_, start);
  }
  if (const Shelved* resumed = start.resumed) {
    const Position saved = Position::of(resumed->checkpoint);
    saved_at_ = {resumed->checkpoint.clock, saved.phase, saved.evaluated_batch};
  }

  Checkpoint& snapshot = saver_.snapshot();
  snapshot = {.recipe = recipe.to_stored_yaml(),
              .run_name = recipe.run_name(),
              .started_at = start.started_at,
              .weights_only = settings.weights_only,
              .data = run.data};
  if (dist::is_rank0()) snapshot.add(state.model.assets);
  // Claims the snapshot's memory now: a shortage shows at once, and no save waits for page faults.
  store_state(snapshot);
  saver_.accept_present_infinities();
}

void Checkpointer::offer(Event event, const std::function<void()>& before_saving) {
  saver_.check();
  const Saver::Job job{.as_newest = is_interval_over(event), .as_best = is_new_best()};
  if (!job.as_newest && !job.as_best) return;
  before_saving();
  save(job);
}

void Checkpointer::save_and_wait() {
  const Saver::Job job{
      .as_newest = saved_at_ != std::tuple(run_.state.clock, position_.phase, position_.evaluated_batch),
      .as_best = is_new_best()};
  if (job.as_newest || job.as_best) save(job);
  const Span span(Work::checkpoints, "checkpoint/wait");
  saver_.finish();
}

bool Checkpointer::is_interval_over(Event event) {
  if (!interval_) {
    const bool is_due = since_saved_.seconds() >= std::get<WallTime>(shelf_.settings().interval.length).seconds;
    if (!run_.strategy->is_sharded()) return is_due;
    const bool is_agreed = std::exchange(run_.state.agreed.save, false);
    run_.state.wishes.save = is_due && !is_agreed;
    return is_agreed;
  }
  if ((interval_->unit == Unit::epoch) != (event == Event::epoch_checkpoint)) return false;
  const std::int64_t done = run_.state.clock.in(interval_->unit) / interval_->count();
  return std::exchange(intervals_done_, done) < done;
}

bool Checkpointer::is_new_best() {
  const State& state = run_.state;
  if (position_.evaluated_batch != state.clock.batch) return false;
  const auto value = state.metrics.find(best_metric_);
  if (value == state.metrics.end() || !improves(best_direction_, value->second, best_value_)) return false;
  best_value_ = value->second;
  return true;
}

void Checkpointer::store_state(Checkpoint& snapshot) const {
  const State& state = run_.state;
  store_share(state.tensors, snapshot.weights_only ? nullptr : state.optimizer.get(), *run_.strategy, snapshot);
  store_algorithms(run_.hooks.tensors(), state.tensors, *run_.strategy, snapshot);
}

void Checkpointer::save(Saver::Job job) {
  const Span span(Work::checkpoints, "checkpoint/snapshot");
  const State& state = run_.state;
  Checkpoint& snapshot = saver_.snapshot();
  snapshot.clock = state.clock;
  snapshot.state = run_.hooks.save();
  snapshot.state["metrics"] = state.metrics;
  if (state.loss_scaler) snapshot.state["loss_scaler"] = state.loss_scaler->save();
  if (state.automatic_microbatches) snapshot.state["grad_accum"] = {{"count", *state.automatic_microbatches}};
  if (log_ != nullptr) {
    log_->flush();
    snapshot.state["metrics_log"] = {{"length", log_->length()},
                                     {"mark", MetricsLog::mark_of(log_->path(), log_->length())}};
  }
  if (!best_metric_.empty()) snapshot.state["best"] = {{best_metric_, best_value_}};
  if (!run_.held_out_marks.empty()) snapshot.state[held_out_component] = run_.held_out_marks;
  snapshot.state["epoch_losses"] = {{"sum", state.epoch_losses.sum}, {"steps", state.epoch_losses.steps}};
  position_.store_in(snapshot);
  store_state(snapshot);
  saver_.start_writing(job);
  if (!job.as_newest) return;
  saved_at_ = {state.clock, position_.phase, position_.evaluated_batch};
  since_saved_.restart();
}

}  // namespace trainctl
