#include <algorithm>

#include "base/signals.h"
#include "io/http.h"
#include "train/checkpointer.h"
#include "train/commands.h"
#include "train/loop.h"
#include "train/recipe_changes.h"
#include "train/restore.h"
#include "train/resume.h"
#include "train/run_folder.h"

namespace trainctl {
namespace {

/// One `fit`, from finding the run's folder to writing its result.
class Fit {
 public:
  Fit(const Recipe& recipe, const FitOptions& options)
      : recipe_(recipe),
        options_(options),
        has_given_name_(!recipe.run_name().empty()),
        threads_(prepare_device(recipe.hparams())),
        folder_(place_run(recipe)) {
    if (recipe->save.folder) shelf_.emplace(recipe->save, recipe->output_dir, recipe.run_name());
    const bool may_overwrite = recipe->autoresume || recipe->save.overwrite;
    if (!may_overwrite) require_unused(folder_.path(), shelf(), {});
    for (const LoggerHparams* logger : recipe->loggers.all())
      loggers_.push_back(logger->build({recipe.run_name(), folder_.path(), may_overwrite}));
    if (!may_overwrite) require_unused(folder_.path(), shelf(), loggers_);
  }

  Result run() {
    if (recipe_->autoresume && shelf_) resumed_ = find_own_checkpoint(recipe_, folder_.path(), *shelf_, loggers_);
    if (resumed_) {
      if (auto result = review_resumed(*resumed_)) return *result;
    }
    std::optional<Checkpoint> loaded;
    if (!resumed_ && recipe_->load.path) loaded = fetch_load_path(recipe_, folder_.path());
    settle_seed(recipe_, loaded ? &*loaded : nullptr);

    Assembly run = assemble_for_training(recipe_);
    complete(run, recipe_.hparams());
    announce(run);
    Position position;
    if (resumed_) position = resume_from(*resumed_, run);
    if (loaded) position = start_from(*std::exchange(loaded, {}), run);
    return train(run, position);
  }

 private:
  const Shelf* shelf() const { return shelf_ ? &*shelf_ : nullptr; }

  /// Compares the recipe with the checkpoint's. Returns the old result if there is nothing left to do.
  std::optional<Result> review_resumed(const Shelved& resumed) {
    const Checkpoint& checkpoint = resumed.checkpoint;
    settle_seed(recipe_, &checkpoint);
    const Recipe& saved = saved_recipe_.emplace(RecipeSources{}, Recipe::parse_stored(checkpoint.recipe, resumed.path));
    const std::vector<RecipeChange> changes = changes_between(saved, recipe_);
    const Position position = Position::of(checkpoint);
    // A run that stopped early goes on only if what stopped it has changed.
    keeps_stopping_ =
        std::ranges::none_of(changes, [](const RecipeChange& change) { return change.path.starts_with("callbacks"); });
    const bool is_complete =
        checkpoint.clock.has_reached(Timeline(recipe_->max_duration, recipe_->scale_schedule_ratio, 1).end());
    const bool is_over = position.has_ended() && (is_complete || (position.is_stopping_early && keeps_stopping_));
    accept_changes(changes, recipe_);
    if (!is_over) return std::nullopt;

    log::info(recipe_.run_name(), ": already finished, at batch ", checkpoint.clock.batch,
              changes.empty() ? "" : ", so the changes have no effect");
    const auto metrics = checkpoint.state.find("metrics");
    Result result{.status = position.is_stopping_early ? "stopped_early" : "finished",
                  .run = summary(checkpoint.clock, metrics != checkpoint.state.end() ? metrics->second : Numbers{},
                                 resumed.path)};
    if (!path_exists(RunFolder::recipe_file(folder_.path())))
      write_file(RunFolder::recipe_file(folder_.path()), checkpoint.recipe);
    MetricsLog(RunFolder::metrics_file(folder_.path()), log_length(checkpoint)).sync();
    catch_up(resumed, recipe_, folder_.path(), shelf_.value(), loggers_);
    for (const auto& logger : loggers_) logger->finish();
    write_file(RunFolder::result_file(folder_.path()), result.to_json() + '\n');
    return result;
  }

  static std::int64_t log_length(const Checkpoint& checkpoint) {
    return static_cast<std::int64_t>(checkpoint.number("metrics_log", "length"));
  }

  void announce(const Assembly& run) const {
    const Loader& loader = run.loader.value();
    log::info(recipe_->model.key(), " (", with_commas(count_parameters(run.state.tensors)), " parameters) on ",
              recipe_->train_dataset.key(), " (", with_commas(loader.dataset().size()), " samples) for ",
              run.state.max_duration.str(), ", ", threads_, threads_ == 1 ? " thread" : " threads", ", seed ",
              recipe_->seed.value_or(0), "; writing to ", folder_.path());
  }

  Position resume_from(Shelved& resumed, Assembly& run) {
    Checkpoint& checkpoint = resumed.checkpoint;
    Position position = restore(run, checkpoint, resumed.path, true);
    checkpoint.tensors.clear();
    if (!(position.is_stopping_early && keeps_stopping_)) position.reopen();
    log::info("resuming from ", resumed.path, ", at batch ", checkpoint.clock.batch);
    log_length_ = log_length(checkpoint);

    const Recipe& saved = saved_recipe_.value();
    const Timeline old_timeline(saved->max_duration, saved->scale_schedule_ratio,
                                run.loader.value().batches_per_epoch());
    if (old_timeline.end() != run.state.max_duration) {
      const Schedule old{saved->optimizer->lr, saved->schedulers.all(), old_timeline,
                         saved->step_schedulers_every_batch};
      const double before = old.rate(checkpoint.clock);
      const double after = run.schedule.value().rate(checkpoint.clock);
      log::info("the run now ends at ", run.state.max_duration.str(),
                ", and schedule times in dur follow the new length: the next step's rate ",
                before == after ? "stays " : cat("moves from ", significant(before, 4), " to "), significant(after, 4));
    }
    return position;
  }

  Position start_from(const Checkpoint& loaded, Assembly& run) {
    Position position = restore(run, loaded, recipe_->load.shown_path(), recipe_->load.strict_model_weights);
    position.reopen();
    position.evaluated_batch = -1;
    std::erase_if(run.state.metrics, [](const auto& metric) { return metric.first.starts_with("metrics/"); });
    if (run.state.is_complete()) {
      log::warning(
          "the loaded state has reached max_duration, so no step is left; raise max_duration, or set "
          "load_weights_only=true");
    }
    // Going back to one of the folder's own checkpoints keeps the log up to there.
    const fs::path log = RunFolder::metrics_file(folder_.path());
    if (!loaded.weights_only && loaded.run_name == recipe_.run_name() && path_exists(log))
      log_length_ = log_length(loaded);
    return position;
  }

  Result train(Assembly& run, Position& position) {
    if (shelf_) {
      require_writable(shelf_->folder());
      shelf_->remove_fragments();
    }
    write_file(RunFolder::recipe_file(folder_.path()), recipe_.to_yaml());
    const auto log = std::make_shared<MetricsLog>(RunFolder::metrics_file(folder_.path()), log_length_);
    fs::remove(RunFolder::result_file(folder_.path()));
    run.hooks.add(log);
    for (const auto& logger : loggers_) run.hooks.add(logger);
    std::optional<Checkpointer> checkpointer;
    if (shelf_) checkpointer.emplace(recipe_, *shelf_, run, position, *log, resumed_);
    if (shelf_ && resumed_) catch_up(*resumed_, recipe_, folder_.path(), *shelf_, loggers_);

    Loop loop(run, recipe_.hparams(), position, controls(run, position, checkpointer ? &*checkpointer : nullptr));
    // After a failure the remaining steps still run, to save what can be saved. The first failure is the one reported.
    std::exception_ptr failure;
    const auto attempt = [&](const auto& action) {
      try {
        action();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt([&] { loop.run(); });
    attempt([&] {
      if (loop.is_between_steps()) require_finite(run.state);
    });
    attempt([&] {
      if (checkpointer && loop.is_between_steps()) checkpointer->save_and_wait();
    });
    const std::optional<fs::path> checkpoint = checkpointer ? checkpointer->newest() : std::nullopt;
    attempt([&] { run.hooks.finish(); });

    Result result = failure ? Result::of_failure(failure) : outcome(position, run.state.clock, loop.is_paused());
    result.run = summary(run.state.clock, run.state.metrics, checkpoint);
    if (result.code == ExitCode::diverged) result.run->metrics["loss/train"] = run.state.loss;
    const bool had_failed = failure != nullptr;
    attempt([&] { write_file(RunFolder::result_file(folder_.path()), result.to_json() + '\n'); });
    if (failure && !had_failed) std::rethrow_exception(failure);
    return result;
  }

  LoopControls controls(const Assembly& run, const Position& position, Checkpointer* checkpointer) const {
    LoopControls controls;
    // The time limit waits for one step or evaluation, so that even a short one lets every start make progress.
    controls.is_interrupted = [this, &run, &position,
                               start = std::pair(run.state.clock.batch, position.evaluated_batch),
                               phase = position.phase] {
      const bool has_progressed =
          start != std::pair(run.state.clock.batch, position.evaluated_batch) || phase != position.phase;
      return !stop_signal().empty() || (has_progressed && is_out_of_time());
    };
    if (checkpointer != nullptr)
      controls.offer_checkpoint = [checkpointer](Event event) { checkpointer->offer(event); };
    if (options_.pause_at) controls.pause_at = run.schedule.value().timeline.unscaled(*options_.pause_at);
    return controls;
  }

  bool is_out_of_time() const {
    return recipe_->max_wall_time && since_start_.seconds() >= recipe_->max_wall_time.value_or(WallTime{}).seconds;
  }

  static void require_finite(const State& state) {
    for (const StoreEntry& entry : state.tensors) {
      if (!entry.tensor.tensor_data().isfinite().all().item<bool>()) throw non_finite_weights(state.clock, entry.name);
    }
  }

  Result outcome(const Position& position, const Clock& clock, bool is_paused) const {
    if (position.has_ended()) return {.status = position.is_stopping_early ? "stopped_early" : "finished"};
    std::string_view cause = stop_signal().empty() ? "max_wall_time" : stop_signal();
    if (is_paused) cause = "--pause-at";
    const bool can_resume = shelf_ && !recipe_->save.weights_only;
    log::write(log::Level::critical, cat("stopped by ", cause, " at batch ", clock.batch,
                                         can_resume ? " and saved; continue with:\n  " + resume_command()
                                                    : "; this recipe saves no state to resume from"));
    return {.code = ExitCode::interrupted, .status = is_paused ? "paused" : "interrupted"};
  }

  std::string resume_command() const {
    std::vector<std::string> words = options_.command;
    if (options_.pause_at) words = {words.at(0), "fit", RunFolder::recipe_file(folder_.path()), "--resume"};
    if (!options_.pause_at && !recipe_->autoresume) {
      if (!has_given_name_) words.push_back("run_name=" + recipe_.run_name());
      words.emplace_back("--resume");
    }
    // An address's credentials stay out of logs. A resume does not need them.
    std::ranges::transform(words, words.begin(), [](const std::string& word) {
      const std::size_t address = std::min(word.find("http"), word.size());
      return shell_word(word.substr(0, address) + without_credentials(word.substr(address)));
    });
    return join(words, " ");
  }

  Result::Run summary(const Clock& clock, Numbers metrics, std::optional<fs::path> checkpoint) const {
    Result::Run run{recipe_.run_name(), folder_.path(), clock, std::move(metrics), std::move(checkpoint)};
    if (shelf_ && recipe_->save.best_metric && path_exists(shelf_->best_file()))
      run.best_checkpoint = shelf_->best_file();
    return run;
  }

  Stopwatch since_start_;
  const Recipe& recipe_;
  const FitOptions& options_;
  bool has_given_name_;
  int threads_;
  RunFolder folder_;
  std::optional<Shelf> shelf_;
  Loggers loggers_;
  std::optional<Shelved> resumed_;
  std::optional<Recipe> saved_recipe_;
  bool keeps_stopping_ = false;
  std::int64_t log_length_ = 0;
};

}  // namespace

Result fit(const Recipe& recipe, const FitOptions& options) { return Fit(recipe, options).run(); }

}  // namespace trainctl
