#include <algorithm>
#include <cmath>

#include "base/signals.h"
#include "callbacks/confusion_log.h"
#include "distributed/config.h"
#include "distributed/messages.h"
#include "distributed/session.h"
#include "io/http.h"
#include "train/assemble_device.h"
#include "train/briefing.h"
#include "train/checkpointer.h"
#include "train/commands.h"
#include "train/loop.h"
#include "train/restore.h"
#include "train/resume.h"
#include "train/resumed_run.h"
#include "train/run_folder.h"
#include "train/run_identity.h"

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
    if (dist::is_rank0()) lock_.emplace(place_run(recipe));
    share_name(recipe);
    if (recipe->save.folder) shelf_.emplace(recipe->save, recipe->output_dir, recipe.run_name());
    const bool must_be_new = dist::is_rank0() && !recipe->autoresume && !recipe->save.overwrite;
    if (must_be_new) require_unused(folder(), shelf_);
    loggers_ = build_loggers(recipe, true);
    if (must_be_new && shelf_) require_unused_remotely(*shelf_, loggers_);
  }

  Result run() {
    std::optional<Shelved> own;
    if (dist::is_rank0() && recipe_->autoresume) own = find_own_checkpoint(recipe_, folder(), shelf_.value(), loggers_);
    share_checkpoint(own);
    if (own && resumed_.emplace(std::move(*own), recipe_).is_over()) {
      return dist::is_rank0() ? report_again(*resumed_) : Result{};
    }
    std::optional<Shelved> fetched;
    if (dist::is_rank0() && !resumed_ && recipe_->load.path) fetched = {{}, fetch_load_path(recipe_, folder())};
    share_checkpoint(fetched);
    const Checkpoint* loaded = fetched ? &fetched->checkpoint : nullptr;
    settle_seed(recipe_, loaded);
    share_seed(recipe_);

    Assembly run =
        assemble_for_training(recipe_, resumed_ ? Inheritance{&resumed_->own().checkpoint, true} : Inheritance{loaded});
    if (options_.pause_at && options_.pause_at->unit == Unit::token && run.data.kind != DataKind::text) {
      throw Error(ExitCode::bad_recipe, "--pause-at: the data has no tokens to count; use ep, ba, sp or dur");
    }
    complete(run, recipe_);
    add_profiler(run, recipe_, options_.profiles);
    announce(run);

    Position position;
    std::int64_t log_length = 0;
    Checkpointer::Start start;
    if (resumed_) {
      position = resumed_->restore_into(run);
      log_length = log_length_at(resumed_->own().checkpoint);
      start = {.resumed = &resumed_->own(), .keeps_best = true};
    } else if (loaded != nullptr) {
      position = start_from(*loaded, run, recipe_);
      // Going back to one of the folder's own checkpoints keeps the log up to there, and the best so far.
      const bool keeps_log = !loaded->weights_only && has_log_of(*loaded, folder());
      start.keeps_best = keeps_log || (!loaded->weights_only && loaded->run_name == recipe_.run_name() &&
                                       RunFolder::is_used(folder()));
      log_length = keeps_log ? log_length_at(*loaded) : 0;
      fetched.reset();
    }
    if (!resumed_) share_weights(run.state.tensors);
    settle(run, recipe_.hparams());
    claim_folder(run, start);
    MetricsLog* log = dist::is_rank0() ? &open_outputs(run, log_length) : nullptr;
    start_loggers(run.hooks, run.state.clock, start.started_at);
    return train(run, position, log, start);
  }

 private:
  fs::path folder() const { return recipe_.folder(); }

  void claim_folder(const Assembly& run, Checkpointer::Start& start) const {
    dist::barrier();  // A run that some rank cannot start leaves nothing.
    if (dist::is_rank0() && shelf_) require_writable(shelf_->folder());
    if (shelf_ && run.strategy->is_sharded()) require_shared_folder(shelf_->folder());
    if (dist::is_rank0()) {
      keep_users_recipe(folder());
      start.started_at =
          RunIdentity::claim(folder(), shelf_, resumed_ ? &resumed_->own().checkpoint : nullptr).started_at;
    }
    std::vector<std::int64_t> facts = {start.started_at, start.keeps_best ? 1 : 0};
    dist::share(facts);
    start = {facts[0], start.resumed, facts[1] != 0};
  }

  /// Also completes the folder and the stores, which a kill or an empty disk may have left short.
  Result report_again(const ResumedRun& resumed) {
    const auto& [path, checkpoint] = resumed.own();
    if (!path_exists(RunFolder::recipe_file(folder()))) {
      write_file(RunFolder::recipe_file(folder()), resumed.recipe_without_programs());
    }
    MetricsLog(RunFolder::metrics_file(folder()), log_length_at(checkpoint)).sync();
    catch_up(resumed.own(), recipe_, folder(), shelf_.value(), loggers_);
    Hooks hooks;
    start_loggers(hooks, checkpoint.clock, checkpoint.started_at);
    hooks.finish();
    const Numbers best = checkpoint.numbers("best");
    const bool has_best = std::ranges::any_of(best, [](const auto& metric) { return !std::isnan(metric.second); });
    if (recipe_->save.best_metric && best.empty()) {
      log::warning("save_best_metric: the run finished without it; start a new run to keep a best checkpoint");
    }
    Result result{.status = resumed.stops_early() ? "stopped_early" : "finished",
                  .run = summary(checkpoint.clock, checkpoint.numbers("metrics"), path, has_best)};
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
              Codec<Precision>::write(recipe_->precision.on(recipe_->device->is_gpu())).text, ", seed ",
              recipe_->seed.value_or(0), "; writing to ", folder());
  }

  MetricsLog& open_outputs(Assembly& run, std::int64_t log_length) {
    if (shelf_) shelf_->remove_fragments();
    if (shelf_ && resumed_) shelf_->remove_unfinished_shards(resumed_->own().checkpoint);
    const auto log = std::make_shared<MetricsLog>(RunFolder::metrics_file(folder()), log_length);
    write_file(RunFolder::recipe_file(folder()), recipe_.to_stored_yaml());
    fs::remove(RunFolder::result_file(folder()));
    run.hooks.add(log);
    run.hooks.add("confusion", make_confusion_log(RunFolder::confusion_file(folder()), run.data));
    if (resumed_) catch_up(resumed_->own(), recipe_, folder(), shelf_.value(), loggers_);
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
    if (shelf_ && (dist::is_rank0() || is_sharded)) checkpointer.emplace(recipe_, *shelf_, run, position, log, start);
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
    attempt([&] { loop.run(); });
    // Shards are of use only if every rank writes its own.
    if (loop.is_between_steps() && !(failure && is_sharded)) {
      attempt([&] { checkpointer ? checkpointer->save_and_wait() : require_finite(run.state); });
    }
    const std::optional<fs::path> checkpoint = checkpointer ? checkpointer->newest() : std::nullopt;
    attempt([&] { run.hooks.finish(); });
    if (!failure) attempt(dist::barrier);

    Result result = failure ? Result::of_failure(failure) : outcome(position, run.state.clock, loop.is_paused());
    result.run = summary(run.state.clock, run.state.metrics, checkpoint, checkpointer && checkpointer->has_best());
    if (result.code == ExitCode::diverged) result.run->metrics["loss/train"] = run.state.loss;
    const auto write_result = [&] { write_file(RunFolder::result_file(folder()), result.to_json() + '\n'); };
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

  Result::Run summary(const Clock& clock, Numbers metrics, std::optional<fs::path> checkpoint, bool has_best) const {
    Result::Run run{recipe_.run_name(), folder(), clock, std::move(metrics), std::move(checkpoint)};
    if (has_best && shelf_ && recipe_->save.best_metric && path_exists(shelf_->best_file())) {
      run.best_checkpoint = shelf_->best_file();
    }
    return run;
  }

  Stopwatch since_start_;
  const Recipe& recipe_;
  const FitOptions& options_;
  bool has_given_name_;
  int threads_;
  std::optional<RunFolder> lock_;
  std::optional<Shelf> shelf_;
  Loggers loggers_;
  std::optional<ResumedRun> resumed_;
};

}  // namespace

Result fit(const Recipe& recipe, const FitOptions& options) { return Fit(recipe, options).run(); }

}  // namespace trainctl
