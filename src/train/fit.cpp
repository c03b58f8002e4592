#include "train/fit.h"

#include <algorithm>
#include <cmath>

#include "base/signals.h"
#include "callbacks/confusion_log.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "distributed/launch/cuda_loader.h"
#include "distributed/launch/session.h"
#include "remote/http.h"
#include "train/assembly/assemble_device.h"
#include "train/checkpointer.h"
#include "train/loop.h"
#include "train/run/folder_guard.h"
#include "train/run/rank_sync.h"
#include "train/run/restore.h"
#include "train/run/resume.h"
#include "train/run/resumed_run.h"
#include "train/run/run_folder.h"
#include "train/run/run_identity.h"

namespace trainctl {
namespace {

std::int64_t log_length_at(const Checkpoint& checkpoint) {
  return static_cast<std::int64_t>(checkpoint.number("metrics_log", "length"));
}

/// Whether the folder's log, up to the checkpoint's length, is the one that it had seen.
bool has_log_of(const Checkpoint& checkpoint, const fs::path& folder) {
  const std::int64_t length = log_length_at(checkpoint);
  return length > 0 &&
         MetricsLog::mark_of(RunFolder::metrics_file(folder), length) == checkpoint.number("metrics_log", "mark", -1);
}

/// A recipe.yaml that no run has written is about to be replaced.
void keep_users_recipe(const fs::path& folder) {
  const fs::path file = RunFolder::recipe_file(folder);
  if (!path_exists(file) || RunFolder::is_used(folder) || RunIdentity::read(folder).started_at != 0) return;
  const fs::path copy = folder / "recipe.original.yaml";
  write_file(copy, read_file(file));
  log::warning(file, ": becomes the run's resolved recipe; what it held is in ", copy);
}

void require_finite(const State& state) {
  for (const StoreEntry& entry : state.tensors) {
    if (entry.tensor.requires_grad() && !entry.tensor.tensor_data().isfinite().all().item<bool>()) {
      throw non_finite_weights(state.clock, entry.name);
    }
  }
}

/// An address's credentials stay out of logs. A resume does not need them.
std::string shown_word(const std::string& word) {
  const std::size_t address = std::min(word.find("http"), word.size());
  return shell_word(word.substr(0, address) + without_credentials(word.substr(address)));
}

/// One `fit`, from finding the run's folder to writing its result. Only rank 0 looks after the folder.
class Fit {
 public:
  Fit(const Recipe& recipe, const FitOptions& options)
      : recipe_(recipe),
        options_(options),
        has_given_name_(!recipe.run_name().empty()),
        threads_(prepare_device(recipe.hparams())) {
    require_same_recipe(recipe);
    if (dist::is_rank0()) guard_.lock_run_folder(place_run(recipe));
    share_name(recipe);
    if (recipe->save.folder) directory_.emplace(recipe->save, recipe->output_dir, recipe.run_name());
    if (must_be_new()) require_unused(folder(), directory_);
    loggers_ = build_loggers(recipe, true);
    if (must_be_new() && directory_) require_unused_remotely(*directory_, loggers_);
  }

  Result run() {
    const Inheritance from = find_start();
    data_ = open_run_data(recipe_, from);
    if (resumed_) resumed_->meet(data_, recipe_);
    if (resumed_ && resumed_->is_over()) return dist::is_rank0() ? report_again(*resumed_) : Result{};
    if (loaded_ && dist::is_rank0()) start_stamp_ = weights_stamp(loaded_->checkpoint);
    if (loaded_) prepare_start(*loaded_, data_, recipe_);

    Assembly run = assemble_for_training(recipe_, data_, from);
    data_.provenance.history = {};
    if (options_.pause_at && options_.pause_at->unit == Unit::token && run.data.kind != DataKind::text) {
      throw Error(ExitCode::bad_recipe, "--pause-at: the data has no tokens to count; use ep, ba, sp or dur");
    }
    complete(run, recipe_);
    add_profiler(run, recipe_, options_.profiles);
    announce(run);

    Position position;
    std::int64_t log_length = 0;
    std::optional<Continuation> continuation;
    const std::string& evaluation = data_.provenance.record.evaluation;
    if (resumed_) {
      position = resumed_->restore_into(run);
      log_length = log_length_at(resumed_->own().checkpoint);
      continuation = {&resumed_->own().checkpoint, evaluation, resumed_->voids_scores()};
    } else if (loaded_) {
      position = start_from(*loaded_, run, recipe_);
      // Going back to one of the folder's own checkpoints keeps the log up to there, and the best so far.
      const Checkpoint& loaded = loaded_->checkpoint;
      const bool keeps_log = !loaded.weights_only && has_log_of(loaded, folder());
      if (keeps_log ||
          (!loaded.weights_only && loaded.run_name == recipe_.run_name() && RunFolder::is_used(folder()))) {
        continuation = {nullptr, evaluation, data_.voids_scores_of(loaded)};
      }
      log_length = keeps_log ? log_length_at(loaded) : 0;
      loaded_.reset();
    }
    if (!resumed_) share_weights(run.state.tensors);
    move_to_device(run, recipe_.hparams());
    goal_ = recipe_->goal(metric_keys(run.evaluators));
    const Checkpointer::Start start = claim_folder(run, continuation);
    MetricsLog* log = dist::is_rank0() ? &open_outputs(run, log_length) : nullptr;
    start_loggers(run.hooks, run.state.clock, start.started_at);
    return train(run, position, log, start);
  }

 private:
  fs::path folder() const { return recipe_.folder(); }
  bool must_be_new() const { return dist::is_rank0() && !recipe_->autoresume && !recipe_->save.overwrite; }
  bool keeps_best() const { return goal_ && recipe_->save.keeps_best(); }

  /// The run's own checkpoint, or else `load_path`. It settles the seed too.
  Inheritance find_start() {
    std::optional<CheckpointFile> own;
    if (dist::is_rank0() && recipe_->autoresume)
      own = find_own_checkpoint(recipe_, folder(), directory_.value(), loggers_);
    share_checkpoint(own);
    if (own) resumed_.emplace(std::move(*own), recipe_);
    if (dist::is_rank0() && !resumed_ && recipe_->load.path) loaded_ = fetch_load_path(recipe_, folder());
    share_checkpoint(loaded_);
    resolve_seed(recipe_, loaded_ ? &loaded_->checkpoint : nullptr);
    share_seed(recipe_);
    if (resumed_) return {&resumed_->own().checkpoint, resumed_->own().path, true};
    return loaded_ ? Inheritance{&loaded_->checkpoint, loaded_->path} : Inheritance();
  }

  Checkpointer::Start claim_folder(const Assembly& run, const std::optional<Continuation>& continuation) {
    dist::barrier();  // A run that some rank cannot start leaves nothing.
    Checkpointer::Start start;
    if (resumed_) start = {.resumed = &resumed_->own(), .is_saved = !resumed_->voids_scores()};
    if (keeps_best()) start.best = {goal_.value()};
    if (dist::is_rank0() && directory_) {
      guard_.lock_save_folder(*directory_);
      if (must_be_new()) require_unused(*directory_);  // Another run may have come and gone while the data was read.
      if (continuation && start.best) start.best = recover_best(*directory_, start.best->goal, *continuation);
      start.replaces_best = !continuation && replaces_best(*directory_, keeps_best());
    }
    if (directory_ && run.strategy->is_sharded()) require_shared_folder(directory_->folder());
    if (dist::is_rank0()) {
      guard_.require_both();
      keep_users_recipe(folder());
      start.started_at = claim_identity();
    }
    std::vector facts = {start.started_at};
    dist::share(facts);
    start.started_at = facts[0];
    if (start.best) share_best(*start.best);
    return start;
  }

  std::int64_t claim_identity() const {
    const Checkpoint* resumed = resumed_ ? &resumed_->own().checkpoint : nullptr;
    return RunIdentity::claim(folder(), directory_, resumed, {data_.stamp, data_.subject, start_stamp_}).started_at;
  }

  void clear_fragments() const {
    if (directory_) directory_->remove_fragments();
    if (directory_ && resumed_) directory_->remove_orphaned_shards(resumed_->own().checkpoint);
  }

  /// Also completes the folder and the stores, which a kill or an empty disk may have left short.
  Result report_again(const ResumedRun& resumed) {
    const auto& [path, checkpoint] = resumed.own();
    guard_.lock_save_folder(directory_.value());
    clear_fragments();
    claim_identity();
    if (!path_exists(RunFolder::recipe_file(folder()))) {
      write_file(RunFolder::recipe_file(folder()), resumed.recipe_without_programs());
    }
    MetricsLog(RunFolder::metrics_file(folder()), log_length_at(checkpoint)).sync();
    catch_up(resumed.own(), recipe_, folder(), directory_.value(), loggers_);
    Hooks hooks;
    start_loggers(hooks, checkpoint.clock, checkpoint.started_at);
    hooks.finish();
    const Numbers metrics = checkpoint.numbers("metrics");
    goal_ = resumed.goal(recipe_);
    std::optional<BestScore> best;
    if (keeps_best()) {
      best = recover_best(directory_.value(), goal_.value(), {&checkpoint, data_.provenance.record.evaluation});
    }
    if (recipe_->save.best_metric && !knows_a_best(checkpoint)) {
      log::warning("save_best_metric: the run finished without it; start a new run to keep a best checkpoint");
    }
    Result result{.status = resumed.stops_early() ? "stopped_early" : "finished",
                  .run = summary(checkpoint.clock, metrics, path, best)};
    write_file(RunFolder::result_file(folder()), result.to_json() + '\n');
    conclude(hooks, {}, result);
    return result;
  }

  void announce(const Assembly& run) const {
    log::info(recipe_->model.key(), " (", with_commas(count_parameters(run.state.tensors)), " parameters) on ",
              recipe_->train_dataset.key(), " (", with_commas(run.loader.value().dataset().size()), " samples) for ",
              run.state.max_duration.str(), ", ",
              dist::is_distributed() ? cat(dist::get_world_size(), " ranks of ") : "",
              recipe_->device->is_gpu() ? "1 GPU" : counted(threads_, "CPU thread"), ", ",
              Codec<Precision>::write(precision_of(recipe_.hparams())).text, ", seed ", recipe_->seed.value_or(0),
              "; writing to ", folder());
    if (recipe_.origin_of("device").is_default() && dist::has_gpu_driver()) {
      log::info("this machine has NVIDIA's driver; add --device gpu to train on a GPU");
    }
    const SplitSettings split = recipe_->split();
    if (!split.group.empty() || !split.time.empty()) {
      log::info(with_commas(data_.evaluation.at(0).dataset->size()), " samples are held out",
                split.time.empty() ? "" : ", the latest by " + split.time,
                split.group.empty() ? "" : ", in whole groups of " + split.group);
    }
  }

  MetricsLog& open_outputs(Assembly& run, std::int64_t log_length) {
    clear_fragments();
    const auto log = std::make_shared<MetricsLog>(RunFolder::metrics_file(folder()), log_length);
    write_file(RunFolder::recipe_file(folder()), recipe_.to_stored_yaml());
    fs::remove(RunFolder::result_file(folder()));
    run.hooks.add(log);
    run.hooks.add("folder", guard_.make_callback());
    run.hooks.add("confusion", make_confusion_log(RunFolder::confusion_file(folder()), run.data));
    if (resumed_) catch_up(resumed_->own(), recipe_, folder(), directory_.value(), loggers_);
    return *log;
  }

  void start_loggers(Hooks& hooks, const Clock& clock, std::int64_t started_at) const {
    for (const auto& logger : loggers_) hooks.add(logger);
    begin_logging(hooks, recipe_,
                  {.can_resume = recipe_->can_resume(),
                   .started_at = started_at,
                   .clock = clock,
                   .history = RunFolder::metrics_file(folder())});
  }

  Result train(Assembly& run, Position& position, MetricsLog* log, const Checkpointer::Start& start) {
    const bool is_sharded = run.strategy->is_sharded();
    std::optional<Checkpointer> checkpointer;
    if (directory_ && (dist::is_rank0() || is_sharded)) {
      checkpointer.emplace(recipe_, *directory_, run, position, log, start, guard_.for_saving(is_sharded));
    }
    run.provenance.history = {};
    LoopControls controls{.is_interrupted = [] { return !stop_signal().empty(); }};
    if (const auto limit = recipe_->max_wall_time) {
      controls.is_out_of_time = [this, limit] { return since_start_.seconds() >= limit->seconds; };
    }
    if (checkpointer) {
      controls.offer_checkpoint = [&](Event event, const auto& before_saving) {
        checkpointer->offer(event, before_saving);
      };
    }
    if (options_.pause_at) controls.pause_at = run.schedule.value().timeline.unscaled(*options_.pause_at);
    Loop loop(run, recipe_.hparams(), position, controls);

    // After a failure the rest still runs, to save what can be saved. The first failure is the one reported.
    std::exception_ptr failure;
    const auto attempt = [&](const auto& action) {
      try {
        action();
      } catch (...) {
        if (!failure) failure = std::make_exception_ptr(dist::first_failure(explain(std::current_exception())));
      }
    };
    attempt([&] {
      if (resumed_ && checkpointer) checkpointer->offer_as_best();
      loop.run();
    });
    // Shards are of use only if every rank writes its own.
    if (loop.is_between_steps() && !(failure && is_sharded)) {
      attempt([&] { checkpointer ? checkpointer->save_and_wait() : require_finite(run.state); });
    }
    std::optional<fs::path> checkpoint = checkpointer ? checkpointer->newest() : std::nullopt;
    std::optional<BestScore> best = checkpointer ? checkpointer->best() : std::nullopt;
    attempt([&] { run.hooks.finish(); });
    bool has_folders = false;
    attempt([&] {
      guard_.require_both();
      has_folders = true;
    });
    if (!has_folders) {  // The files of those names are no longer this run's.
      checkpoint.reset();
      best.reset();
    }
    if (!failure) attempt(dist::barrier);

    Result result = failure ? Result::of_failure(failure) : outcome(position, run.state.clock, loop.is_paused());
    result.run = summary(run.state.clock, run.state.metrics, checkpoint, best);
    if (result.code == ExitCode::diverged) result.run->metrics["loss/train"] = run.state.loss;
    const auto write_result = [&] {
      guard_.require_run_folder();
      write_file(RunFolder::result_file(folder()), result.to_json() + '\n');
    };
    if (dist::is_rank0()) failure ? attempt(write_result) : write_result();
    conclude(run.hooks, run.state, result);
    return result;
  }

  Result outcome(const Position& position, const Clock& clock, bool is_paused) const {
    if (position.has_ended()) return {.status = position.is_stopping_early ? "stopped_early" : "finished"};
    std::string_view cause = recipe_->max_wall_time ? "max_wall_time" : "a signal to another rank";
    if (!stop_signal().empty()) cause = stop_signal();
    if (is_paused) cause = "--pause-at";
    if (dist::is_rank0()) {
      log::failure("stopped by ", cause, " at batch ", clock.batch,
                   recipe_->can_resume() ? " and saved; continue with:\n  " + resume_command(is_paused)
                                         : "; this recipe saves no state to resume from");
    }
    return {.code = ExitCode::interrupted, .status = is_paused ? "paused" : "interrupted"};
  }

  std::string resume_command(bool is_paused) const {
    std::vector<std::string> words = options_.command;
    if (is_paused) {
      words = {words.at(0), "fit", RunFolder::recipe_file(folder()), "--resume"};
      if (const dist::Placement& place = dist::placement(); place.is_supervised && place.is_one_node()) {
        words.insert(words.end(), {"-n", cat(place.world_size)});
      }
    } else if (!recipe_->autoresume) {
      if (!has_given_name_) words.push_back("run_name=" + recipe_.run_name());
      words.emplace_back("--resume");
    }
    std::ranges::transform(words, words.begin(), shown_word);
    return join(words, " ");
  }

  Result::Run summary(const Clock& clock, Numbers metrics, std::optional<fs::path> checkpoint,
                      const std::optional<BestScore>& best) const {
    Result::Run run{recipe_.run_name(), folder(), clock, std::move(metrics), std::move(checkpoint)};
    run.goal = goal_;
    run.positive_class = data_.positive_class_of(run.metrics);
    if (best) run.best_metrics = best->metrics;
    if (best && best->has_file && directory_ && path_exists(directory_->best_file()))
      run.best_checkpoint = directory_->best_file();
    return run;
  }

  Stopwatch since_start_;
  const Recipe& recipe_;
  const FitOptions& options_;
  bool has_given_name_;
  int threads_;
  std::optional<CheckpointDirectory> directory_;
  FolderGuard guard_;
  Loggers loggers_;
  std::optional<ResumedRun> resumed_;
  std::optional<CheckpointFile> loaded_;
  std::string start_stamp_;
  RunData data_;
  std::optional<Goal> goal_;
};

}  // namespace

Result fit(const Recipe& recipe, const FitOptions& options) { return Fit(recipe, options).run(); }

}  // namespace trainctl
