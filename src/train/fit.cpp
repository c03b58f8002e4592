#include <algorithm>

#include "base/signals.h"
#include "io/http.h"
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
    if (!may_overwrite) require_unused(folder(), shelf_);
    for (const LoggerHparams* logger : recipe->loggers.all()) {
      loggers_.push_back(logger->build({recipe.run_name(), folder(), may_overwrite}));
    }
    if (!may_overwrite && shelf_) require_unused_remotely(*shelf_, loggers_);
  }

  Result run() {
    if (auto own =
            recipe_->autoresume ? find_own_checkpoint(recipe_, folder(), shelf_.value(), loggers_) : std::nullopt) {
      if (resumed_.emplace(std::move(*own), recipe_).is_over()) return report_again(*resumed_);
    }
    std::optional<Checkpoint> loaded;
    if (!resumed_ && recipe_->load.path) loaded = fetch_load_path(recipe_, folder());
    settle_seed(recipe_, loaded ? &*loaded : nullptr);

    const Inheritance from =
        resumed_ ? Inheritance{&resumed_->own().checkpoint, true} : Inheritance{loaded ? &*loaded : nullptr};
    Assembly run = assemble_for_training(recipe_, from);
    complete(run, recipe_);
    announce(run);
    Position position;
    std::int64_t log_length = 0;
    Checkpointer::Start start;
    if (resumed_) {
      position = resumed_->restore_into(run);
      log_length = log_length_at(resumed_->own().checkpoint);
      start = {.resumed = &resumed_->own(), .keeps_best = true};
    } else if (loaded) {
      position = start_from(*loaded, run, recipe_);
      // Going back to one of the folder's own checkpoints keeps the log up to there, and the best so far.
      const bool is_own =
          !loaded->weights_only && loaded->run_name == recipe_.run_name() && RunFolder::is_used(folder());
      log_length = is_own ? log_length_at(*loaded) : 0;
      start.keeps_best = is_own;
      loaded.reset();
    }
    if (shelf_) require_writable(shelf_->folder());
    start.started_at =
        RunIdentity::claim(folder(), shelf_, resumed_ ? &resumed_->own().checkpoint : nullptr).started_at;
    return train(run, position, open_outputs(run, log_length), start);
  }

 private:
  const fs::path& folder() const { return folder_.path(); }

  /// Also completes the folder and the stores, which a kill or an empty disk may have left short.
  Result report_again(const ResumedRun& resumed) {
    const auto& [path, checkpoint] = resumed.own();
    if (!path_exists(RunFolder::recipe_file(folder()))) write_file(RunFolder::recipe_file(folder()), checkpoint.recipe);
    MetricsLog(RunFolder::metrics_file(folder()), log_length_at(checkpoint)).sync();
    catch_up(resumed.own(), recipe_, folder(), shelf_.value(), loggers_);
    for (const auto& logger : loggers_) logger->finish();
    Result result{.status = resumed.stops_early() ? "stopped_early" : "finished",
                  .run = summary(checkpoint.clock, checkpoint.numbers("metrics"), path)};
    write_file(RunFolder::result_file(folder()), result.to_json() + '\n');
    return result;
  }

  void announce(const Assembly& run) const {
    log::info(recipe_->model.key(), " (", with_commas(count_parameters(run.state.tensors)), " parameters) on ",
              recipe_->train_dataset.key(), " (", with_commas(run.loader.value().dataset().size()), " samples) for ",
              run.state.max_duration.str(), ", ", threads_, threads_ == 1 ? " thread" : " threads", ", seed ",
              recipe_->seed.value_or(0), "; writing to ", folder());
  }

  MetricsLog& open_outputs(Assembly& run, std::int64_t log_length) {
    if (shelf_) shelf_->remove_fragments();
    const auto log = std::make_shared<MetricsLog>(RunFolder::metrics_file(folder()), log_length);
    write_file(RunFolder::recipe_file(folder()), recipe_.to_yaml());
    fs::remove(RunFolder::result_file(folder()));
    run.hooks.add(log);
    for (const auto& logger : loggers_) run.hooks.add(logger);
    if (resumed_) catch_up(resumed_->own(), recipe_, folder(), shelf_.value(), loggers_);
    return *log;
  }

  Result train(Assembly& run, Position& position, MetricsLog& log, const Checkpointer::Start& start) {
    std::optional<Checkpointer> checkpointer;
    if (shelf_) checkpointer.emplace(recipe_, *shelf_, run, position, log, start);
    LoopControls controls{.is_interrupted = [] { return !stop_signal().empty(); }};
    if (const auto limit = recipe_->max_wall_time) {
      controls.is_out_of_time = [this, limit] { return since_start_.seconds() >= limit->seconds; };
    }
    if (checkpointer) controls.offer_checkpoint = [&](Event event) { checkpointer->offer(event); };
    if (options_.pause_at) controls.pause_at = run.schedule.value().timeline.unscaled(*options_.pause_at);
    Loop loop(run, recipe_.hparams(), position, controls);

    // After a failure the rest still runs, to save what can be saved. The first failure is the one reported.
    std::exception_ptr failure;
    const auto attempt = [&](const auto& action) {
      try {
        action();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    };
    attempt([&] { loop.run(); });
    if (loop.is_between_steps()) {
      attempt([&] { checkpointer ? checkpointer->save_and_wait() : require_finite(run.state); });
    }
    const std::optional<fs::path> checkpoint = checkpointer ? checkpointer->newest() : std::nullopt;
    attempt([&] { run.hooks.finish(); });

    Result result = failure ? Result::of_failure(failure) : outcome(position, run.state.clock, loop.is_paused());
    result.run = summary(run.state.clock, run.state.metrics, checkpoint);
    if (result.code == ExitCode::diverged) result.run->metrics["loss/train"] = run.state.loss;
    const auto write_result = [&] { write_file(RunFolder::result_file(folder()), result.to_json() + '\n'); };
    failure ? attempt(write_result) : write_result();
    return result;
  }

  Result outcome(const Position& position, const Clock& clock, bool is_paused) const {
    if (position.has_ended()) return {.status = position.is_stopping_early ? "stopped_early" : "finished"};
    std::string_view cause = stop_signal().empty() ? "max_wall_time" : stop_signal();
    if (is_paused) cause = "--pause-at";

    log::failure("stopped by ", cause, " at batch ", clock.batch,
                 recipe_->can_resume() ? " and saved; continue with:\n  " + resume_command(is_paused)
                                       : "; this recipe saves no state to resume from");
    return {.code = ExitCode::interrupted, .status = is_paused ? "paused" : "interrupted"};
  }

  std::string resume_command(bool is_paused) const {
    std::vector<std::string> words = options_.command;
    if (is_paused) {
      words = {words.at(0), "fit", RunFolder::recipe_file(folder()), "--resume"};
    } else if (!recipe_->autoresume) {
      if (!has_given_name_) words.push_back("run_name=" + recipe_.run_name());
      words.emplace_back("--resume");
    }
    std::ranges::transform(words, words.begin(), shown_word);
    return join(words, " ");
  }

  Result::Run summary(const Clock& clock, Numbers metrics, std::optional<fs::path> checkpoint) const {
    Result::Run run{recipe_.run_name(), folder(), clock, std::move(metrics), std::move(checkpoint)};
    if (shelf_ && recipe_->save.best_metric && path_exists(shelf_->best_file())) {
      run.best_checkpoint = shelf_->best_file();
    }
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
  std::optional<ResumedRun> resumed_;
};

}  // namespace

Result fit(const Recipe& recipe, const FitOptions& options) { return Fit(recipe, options).run(); }

}  // namespace trainctl
