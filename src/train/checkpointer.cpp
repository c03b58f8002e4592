#include "train/checkpointer.h"

#include <random>

#include "base/trace.h"
#include "checkpoint/data_record.h"
#include "checkpoint/shards.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "train/run/run_folder.h"

namespace trainctl {
namespace {

constexpr const char* interim_component = "interim";

std::deque<Saver::OwnFile> own_files(const CheckpointDirectory& directory, const CheckpointFile* resumed) {
  std::deque<Saver::OwnFile> files;
  if (resumed == nullptr || !dist::is_rank0()) return files;
  std::vector<std::string> unreadable;
  for (const CheckpointFile& one : directory.headers(resumed->checkpoint.started_at, unreadable)) {
    files.push_back({one.path, one.checkpoint.state.contains(interim_component)});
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

Checkpointer::Checkpointer(const Recipe& recipe, const CheckpointDirectory& directory, Assembly& run,
                           const Position& position, MetricsLog* log, const Start& start, Guards guards)
    : directory_(directory),
      run_(run),
      position_(position),
      log_(log),
      base_(start.base),
      capture_(*run.strategy, start.copies_state),
      saver_(directory, own_files(directory, start.resumed),
             {.before_writing =
                  [log] {
                    if (log != nullptr) log->sync();
                  },
              .written = [&run, name = recipe.run_name(), folder = recipe.folder()](
                             const Artifact& artifact) { run.hooks.keep(with_companions(artifact, name, folder)); },
              .before_naming = std::move(guards.before_naming)},
             sharding_of(run)),
      before_saving_(std::move(guards.before_saving)),
      best_(start.best),
      replaces_best_(start.replaces_best) {
  const SaveSettings& settings = directory.settings();
  const State& state = run.state;
  const Interval interval = settings.interval.value_or(Interval{1_ep});
  if (const Time* time = std::get_if<Time>(&interval.length)) {
    Time length = time->unit == Unit::duration ? run.schedule.value().timeline.unscaled(*time) : *time;
    length.amount = std::max(length.amount, 1.0);
    interval_ = length;
    // A run that stopped before the checkpoint of this step or epoch was offered still owes it.
    const bool is_owed = position.phase == (length.unit == Unit::epoch ? Phase::after_epoch : Phase::after_step);
    intervals_done_ = (state.clock.in(length.unit) - (is_owed ? 1 : 0)) / length.count();
  }
  if (!settings.weights_only && settings.num_to_keep != 0) max_gap_ = settings.max_gap;
  if (const CheckpointFile* resumed = start.resumed; resumed != nullptr && start.is_saved) {
    const Position saved = Position::of(resumed->checkpoint);
    saved_at_ = {resumed->checkpoint.clock, saved.phase, saved.evaluated_batch};
  }

  Checkpoint& snapshot = saver_.snapshot();
  snapshot = {.recipe = recipe.to_stored_yaml(),
              .run_name = recipe.run_name(),
              .started_at = start.started_at,
              .weights_only = settings.weights_only,
              .data = run.data,
              .data_record = run.provenance.record};
  if (dist::is_rank0()) {
    snapshot.add(base_.assets_of(state.model));
    store_history(run.provenance.history, snapshot);
  }
  capture_.keep_originals(run.state.tensors, fragment_for(directory.file_for(state.clock)));
  // Claims the snapshot's memory now: a shortage shows at once, and no save waits for page faults.
  store_state(snapshot);
  std::set<std::string> frozen;
  for (const StoreEntry& entry : state.tensors) {
    if (entry.placement.is_frozen) frozen.insert("model." + entry.name);
  }
  saver_.accept_present_infinities(std::move(frozen));
}

void Checkpointer::offer(Event event, const std::function<void()>& before_saving) {
  saver_.check();
  Saver::Job job = due_on_wall_clock(event);
  if (is_interval_over(event)) job = {.as_newest = true};
  job.as_best = is_new_best();
  if (!job.as_newest && !job.as_best) return;
  before_saving();
  save(job);
}

void Checkpointer::offer_as_best() {
  if (is_new_best()) save({.as_best = true});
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
  if (!interval_) return false;
  if ((interval_->unit == Unit::epoch) != (event == Event::epoch_checkpoint)) return false;
  const std::int64_t done = run_.state.clock.in(interval_->unit) / interval_->count();
  return std::exchange(intervals_done_, done) < done;
}

Saver::Job Checkpointer::due_on_wall_clock(Event event) {
  // A large model on a slow disk is saved less often, so that saving takes under 2% of the time.
  constexpr double least_gap_in_saves = 60;
  const double least_gap = least_gap_in_saves * (snapshot_seconds_ + saver_.write_seconds());
  const bool is_gap_over = max_gap_ && since_saved_.seconds() >= std::max(max_gap_->seconds, least_gap);
  const bool is_regular = !interval_ && since_interval_.seconds() >=
                                            std::get<WallTime>(directory_.settings().interval.value().length).seconds;
  if (!run_.strategy->is_sharded()) {
    const bool is_interim = !is_regular && is_gap_over && event == Event::batch_checkpoint;
    return {.as_newest = is_regular || is_interim, .is_interim = is_interim};
  }
  // Rank 0's clock decides, and all learn of it in the next step.
  const bool is_agreed = std::exchange(run_.state.agreed.save, false);
  run_.state.requests.save = (is_regular || is_gap_over) && !is_agreed && dist::is_rank0();
  return {.as_newest = is_agreed, .is_interim = is_agreed && interval_};
}

bool Checkpointer::is_new_best() {
  const State& state = run_.state;
  return best_ && position_.evaluated_batch == state.clock.batch && best_->offer(state.metrics, state.clock);
}

void Checkpointer::store_state(Checkpoint& snapshot) {
  const State& state = run_.state;
  capture_.store_model(state.tensors, [&](const StoreEntry& entry) { return base_.holds(entry); }, snapshot);
  if (!snapshot.weights_only) capture_.store_optimizer(*state.optimizer, state.tensors, snapshot);
  capture_.store_algorithms(run_.hooks.tensors(), state.tensors, snapshot);
}

void Checkpointer::save(Saver::Job job) {
  const Span span(Work::checkpoints, "checkpoint/snapshot");
  const State& state = run_.state;
  Checkpoint& snapshot = saver_.snapshot();
  before_saving_();
  const Stopwatch copying;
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
  if (best_) best_->store_in(snapshot);
  if (job.is_interim) snapshot.state[interim_component] = {{"saved", 1}};
  snapshot.state["epoch_losses"] = {{"sum", state.epoch_losses.sum}, {"steps", state.epoch_losses.steps}};
  position_.store_in(snapshot);
  store_state(snapshot);
  snapshot_seconds_ = copying.seconds();
  job.drops_best = std::exchange(replaces_best_, false) && !job.as_best;
  saver_.start_writing(job);
  if (!capture_.copies()) saver_.finish();
  if (!job.as_newest) return;
  since_saved_.restart();
  run_.state.requests.save = false;
  if (job.is_interim) return;  // A run that stops here must still upload it.
  saved_at_ = {state.clock, position_.phase, position_.evaluated_batch};
  since_interval_.restart();
}

}  // namespace trainctl
