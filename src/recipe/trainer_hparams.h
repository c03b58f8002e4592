#pragma once

#include <algorithm>

#include "algorithms/algorithm_hparams.h"
#include "callbacks/callback_hparams.h"
#include "checkpoint/load_settings.h"
#include "checkpoint/save_settings.h"
#include "data/loading/loader_hparams.h"
#include "loggers/console.h"
#include "loggers/logger_hparams.h"
#include "models/lora.h"
#include "models/model_hparams.h"
#include "nn/precision/precision_settings.h"
#include "objectives/objective_hparams.h"
#include "optim/optimizer_hparams.h"
#include "optim/param_group.h"
#include "optim/scheduler.h"
#include "parallel/parallel_settings.h"
#include "profiler/profiler_settings.h"
#include "recipe/device.h"
#include "recipe/evaluator_hparams.h"

namespace trainctl {

/// `grad_accum`: a number, or `auto`.
struct Microbatches {
  std::int64_t count = 1;
  bool is_automatic = false;
};
template <>
struct Codec<Microbatches> {
  static constexpr std::array<std::string_view, 1> names = {"auto"};

  static ValueType type() { return {.scalar = ValueType::Scalar::integer, .names = names}; }
  static Microbatches read(const Node& node) {
    return lower(node.text) == names[0] ? Microbatches{1, true} : Microbatches{Codec<std::int64_t>::read(node)};
  }
  static Node write(Microbatches value) {
    return value.is_automatic ? Node::string("auto") : Codec<std::int64_t>::write(value.count);
  }
};

/// The top level of a recipe.
struct TrainerHparams final : Hparams {
  static constexpr std::string_view key = "recipe";
  static constexpr std::string_view summary = "A training run.";

  Choice<ModelHparams> model;
  Choice<ObjectiveHparams> objective;
  Choice<OptimizerHparams> optimizer;
  std::vector<std::string> freeze;
  Section<Lora> lora;
  Choices<ParamGroup> param_groups;
  Choices<Scheduler> schedulers;
  Choices<AlgorithmHparams> algorithms;
  Time max_duration;
  std::optional<WallTime> max_wall_time;
  double scale_schedule_ratio = 1;
  bool step_schedulers_every_batch = true;
  Microbatches grad_accum;
  std::optional<double> grad_clip_norm;
  std::optional<std::int64_t> seed;

  Choice<DatasetHparams> train_dataset;
  std::int64_t train_batch_size = 1;
  std::optional<std::int64_t> train_subset_num_batches;
  std::optional<fs::path> datadir;
  Section<LoaderHparams> dataloader;

  Choice<DatasetHparams> val_dataset;
  std::optional<double> val_fraction;
  std::optional<std::int64_t> val_folds;
  std::optional<std::int64_t> val_fold;
  std::optional<std::string> val_group;
  std::optional<std::string> val_time;
  std::optional<std::string> positive_class;
  Choices<EvaluatorHparams> evaluators;
  std::optional<std::int64_t> eval_batch_size;
  std::optional<std::int64_t> eval_subset_num_batches;
  std::int64_t validate_every_n_epochs = 1;
  std::int64_t validate_every_n_batches = -1;
  bool compute_training_metrics = false;

  Choice<DeviceHparams> device;
  PrecisionSettings precision;
  std::optional<std::int64_t> num_threads;
  bool deterministic_mode = false;

  std::optional<NameTemplate> run_name;
  fs::path output_dir = ".";
  bool autoresume = false;
  bool accept_changed_data = false;
  Choices<CallbackHparams> callbacks;
  Choices<LoggerHparams> loggers;
  ParallelSettings parallel;
  ConsoleSettings console;
  ProfilerSettings profiler;
  SaveSettings save;
  LoadSettings load;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  ObjectiveChoice objective_choice() const {
    const std::optional<TargetKind> of_data = train_dataset ? train_dataset->own_targets() : std::nullopt;
    return {objective, of_data ? of_data : model->own_targets()};
  }

  /// Whether some metrics are named after targets or outputs, and so are known only once the model is built.
  bool has_open_metrics() const;

  bool may_use_gpu() const { return device && device.key() != "cpu"; }
  /// Never amp. A `deepspeed` section that names a type settles what amp is on a GPU.
  Precision precision_on(bool is_gpu, bool has_bf16) const;
  ParallelSettings::Step step() const {
    return {train_batch_size, grad_accum.count, grad_clip_norm, grad_accum.is_automatic,
            enum_names<Precision>.at(static_cast<std::size_t>(precision_on(may_use_gpu(), true)))};
  }
  bool evaluates_while_training() const { return validate_every_n_epochs > 0 || validate_every_n_batches > 0; }
  /// The keys of the metrics that evaluation may give while training. Which it does give depends on the data.
  std::vector<std::string> evaluation_keys() const;
  /// The run's own metric among `keys`: `save_best_metric`, or else a stopper's, or else the first. Nothing without
  /// keys. Throws BadValue.
  std::optional<Goal> goal(const std::vector<std::string>& keys) const;
  SplitSettings split() const {
    return {val_fraction.value_or(0), val_folds.value_or(0), val_fold.value_or(0), val_group.value_or(""),
            val_time.value_or("")};
  }
  /// Whether a checkpoint with the whole state is kept somewhere.
  bool can_resume() const { return save.folder && !save.weights_only && (save.num_to_keep != 0 || uploads()); }
  bool uploads() const { return std::ranges::any_of(loggers.all(), &LoggerHparams::keeps_artifacts); }

 private:
  void describe_split(Fields& f);
  void resolve_evaluation(Checker& check);
  void check_split(Checker& check) const;
  /// Those that some data could give. With `only_usual`, those that this data could give unasked.
  std::vector<std::string> possible_metrics(bool only_usual) const;
  void check_metric_names(Checker& check) const;
  void resolve_algorithms(Checker& check);
  void check_schedule(Checker& check) const;
  void check_param_groups(Checker& check) const;
};

}  // namespace trainctl
