#include "train/fit.h"

#include <algorithm>
#include <cmath>

#include "base/signals.h"
#include "distributed/launch/config.h"
#include "distributed/launch/cuda_loader.h"
#include "distributed/launch/session.h"
#include "nn/passes/fill.h"
#include "remote/http.h"
#include "train/assembly/assemble_device.h"
#include "train/assembly/prefix_reuse.h"
#include "train/assembly/teacher_source.h"
#include "train/checkpointer.h"
#include "train/loop.h"
#include "train/memory/memory_plan.h"
#include "train/run/folder_claim.h"
#include "train/run/run_folder.h"
#include "train/run/starting_point.h"

namespace trainctl {
namespace {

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

/// After a failure the rest of a run's ending still happens, to save what can be saved. The first one is reported.
class FirstFailure {
 public:
  void attempt(const auto& action) {
    try {
      action();
    } catch (...) {
      if (!error_) error_ = std::make_exception_ptr(dist::first_failure(explain(std::current_exception())));
    }
  }
  explicit operator bool() const { return error_ != nullptr; }
  const std::exception_ptr& error() const { return error_; }

 private:
  std::exception_ptr error_;
};

/// One `fit`: it assembles the run at its starting point, claims its folder, trains, and writes the result.
class Fit {
 public:
  Fit(const Recipe& recipe, const FitOptions& options)
      : recipe_(recipe),
        options_(options),
        has_given_name_(!recipe.run_name().empty()),
        threads_(prepare_device(recipe.hparams())),
        folder_(recipe),
        from_(recipe, folder_.directory(), folder_.loggers()) {}

  Result run() {
    const Inheritance inherited = from_.inheritance();
    data_ = open_run_data(recipe_, inherited);
    if (data_.teacher && folder_.directory()) {
      data_.teacher->require_outside(folder_.directory()->best_file().parent_path());
    }
    from_.check_data(data_);
    if (from_.is_over()) return dist::is_rank0() ? report_again(*from_.resumed()) : Result{};

    Assembly run = assemble_for_training(recipe_, data_, inherited);
    data_.provenance.history = {};
    if (options_.pause_at && options_.pause_at->unit == Unit::token && run.data.kind != DataKind::text) {
      throw Error(ExitCode::bad_recipe, "--pause-at: the data has no tokens to count; use ep, ba, sp or dur");
    }
    complete(run, recipe_);
    add_profiler(run, recipe_, options_.profiles);
    announce(run);

    StartingPoint::Restored restored = from_.restore_into(run, data_);
    const MemoryPlan memory = plan_memory(run, recipe_);
    require_room(memory, run, recipe_);
    split_as_planned(memory, run.state);
    const FrozenBase base = folder_.directory() ? choose_what_is_saved(run.state) : FrozenBase();
    move_to_device(run, recipe_.hparams());
    reuse_frozen_layers(run, recipe_, memory);
    goal_ = recipe_->goal(metric_keys(run.evaluators));

    Checkpointer::Start start = folder_.claim(from_, restored.continuation, best_goal(), run.strategy->is_sharded());
    start.base = base;
    start.copies_state = memory.copies_state;
    MetricsLog* log =
        dist::is_rank0() ? &folder_.open_outputs(run, from_.resumed(), restored.log_length, start.best) : nullptr;
    folder_.start_loggers(run.hooks, run.state.clock, start.started_at);
    return train(run, restored.position, log, start);
  }

 private:
  /// Frozen weights are left to their base, or else saved as they were before rounding.
  FrozenBase choose_what_is_saved(State& state) const {
    FrozenBase base(recipe_->save, state.model, state.tensors);
    for (StoreEntry& entry : state.tensors) {
      if (is_rounded(entry) && !base.holds(entry) && state.strategy->saves(entry)) {
        entry.original = source_of(entry.tensor);
      }
    }
    return base;
  }

  /// Nothing if the run keeps no best checkpoint.
  std::optional<Goal> best_goal() const { return goal_ && recipe_->save.keeps_best() ? goal_ : std::nullopt; }

  /// For a run that has ended before.
  Result report_again(const ResumedRun& resumed) {
    const auto& [path, checkpoint] = resumed.own();
    folder_.claim_finished(resumed, from_.stamps());
    Hooks hooks;
    folder_.start_loggers(hooks, checkpoint.clock, checkpoint.started_at);
    hooks.finish();

    const Numbers metrics = checkpoint.numbers("metrics");
    goal_ = resumed.goal(recipe_);
    std::optional<BestScore> best;
    if (const auto goal = best_goal()) {
      const RunContinuation continuation{.resumed = &checkpoint, .evaluation = data_.provenance.record.evaluation};
      best = recover_best(folder_.directory().value(), *goal, continuation);
    }
    if (recipe_->save.best_metric && !knows_a_best(checkpoint)) {
      log::warning("save_best_metric: the run finished without it; start a new run to keep a best checkpoint");
    }
    Result result{.status = resumed.stops_early() ? "stopped_early" : "finished",
                  .run = summary(checkpoint.clock, metrics, path, best)};
    write_file(RunFolder::result_file(folder_.path()), result.to_json() + '\n');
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
              "; writing to ", folder_.path());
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

  LoopControls loop_controls(const Assembly& run, std::optional<Checkpointer>& checkpointer) const {
    LoopControls controls{.is_interrupted = [] { return !stop_signal().empty(); }};
    if (const auto limit = recipe_->max_wall_time) {
      controls.is_out_of_time = [this, limit] { return since_start_.seconds() >= limit->seconds; };
    }
    if (checkpointer) {
      controls.offer_checkpoint = [&checkpointer](Event event, const auto& before_saving) {
        checkpointer->offer(event, before_saving);
      };
    }
    if (options_.pause_at) controls.pause_at = run.schedule.value().timeline.unscaled(*options_.pause_at);
    return controls;
  }

  Result train(Assembly& run, Position& position, MetricsLog* log, const Checkpointer::Start& start) {
    const bool is_sharded = run.strategy->is_sharded();
    FolderGuard& guard = folder_.guard();
    std::optional<Checkpointer> checkpointer;
    if (folder_.directory() && (dist::is_rank0() || is_sharded)) {
      checkpointer.emplace(recipe_, *folder_.directory(), run, position, log, start, guard.for_saving(is_sharded));
    }
    run.provenance.history = {};
    Loop loop(run, recipe_.hparams(), position, loop_controls(run, checkpointer));

    FirstFailure failure;
    failure.attempt([&] {
      if (from_.resumed() != nullptr && checkpointer) checkpointer->offer_as_best();
      loop.run();
    });
    // Shards are of use only if every rank writes its own.
    if (loop.is_between_steps() && !(failure && is_sharded)) {
      failure.attempt([&] {
        if (checkpointer) {
          checkpointer->save_and_wait();
        } else {
          require_finite(run.state);
        }
      });
    }
    std::optional<fs::path> checkpoint = checkpointer ? checkpointer->newest() : std::nullopt;
    std::optional<BestScore> best = checkpointer ? checkpointer->best() : std::nullopt;
    failure.attempt([&] { run.hooks.finish(); });
    bool has_folders = false;
    failure.attempt([&] {
      guard.require_both();
      has_folders = true;
    });
    if (!has_folders) {  // The files of those names are no longer this run's.
      checkpoint.reset();
      best.reset();
    }
    if (!failure) failure.attempt(dist::barrier);

    Result result =
        failure ? Result::of_failure(failure.error()) : outcome(position, run.state.clock, loop.is_paused());
    result.run = summary(run.state.clock, run.state.metrics, checkpoint, best);
    if (result.code == ExitCode::diverged) result.run->metrics["loss/train"] = run.state.loss;
    if (dist::is_rank0()) write_result(result, failure);
    conclude(run.hooks, run.state, result);
    return result;
  }

  /// It throws only for a run that has not failed already.
  void write_result(const Result& result, FirstFailure& failure) {
    const auto write = [&] {
      folder_.guard().require_run_folder();
      write_file(RunFolder::result_file(folder_.path()), result.to_json() + '\n');
    };
    if (failure) {
      failure.attempt(write);
    } else {
      write();
    }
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
      words = {words.at(0), "fit", RunFolder::recipe_file(folder_.path()), "--resume"};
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
    Result::Run run{.name = recipe_.run_name(),
                    .folder = folder_.path(),
                    .clock = clock,
                    .metrics = std::move(metrics),
                    .checkpoint = std::move(checkpoint),
                    .goal = goal_};
    run.positive_class = data_.positive_class_of(run.metrics);
    if (best) run.best_metrics = best->metrics;
    const auto& directory = folder_.directory();
    if (best && best->has_file && directory && path_exists(directory->best_file())) {
      run.best_checkpoint = directory->best_file();
    }
    return run;
  }

  Stopwatch since_start_;
  const Recipe& recipe_;
  const FitOptions& options_;
  bool has_given_name_;
  int threads_;
  FolderClaim folder_;
  StartingPoint from_;
  RunData data_;
  std::optional<Goal> goal_;
};

}  // namespace

Result fit(const Recipe& recipe, const FitOptions& options) { return Fit(recipe, options).run(); }

}  // namespace trainctl
