#include "recipe/trainer_hparams.h"

#include <algorithm>
#include <set>

#include "core/metrics.h"
#include "data/table/table.h"
#include "metrics/registry.h"

namespace trainctl {
namespace {

void refuse_other_names(Fields& f) {
  f.refuse({"epochs", "max_epochs", "num_epochs", "max_steps"}, "the key is max_duration, such as 10ep or 500ba");
  f.refuse({"learning_rate"}, "the key is the optimizer's lr; on the command line, --lr");
  f.refuse({"optimizers"}, "only Composer's manual has this name; the key is optimizer");
  f.refuse({"deepspeed_config"}, "only Composer's manual has this name; the key is deepspeed");
}

}  // namespace

void TrainerHparams::describe(Fields& f) {
  f.required("model", model, "The model.");
  f("objective", objective, "What the model learns. Left out, the data decides.", {.since = 2});
  f.required("train_dataset", train_dataset, "The training data.");
  f.required("train_batch_size", train_batch_size, "Samples in one optimizer step, over all ranks.",
             {.min = 1, .max = 1e12});
  f.required("max_duration", max_duration, "How long to train: 10ep, 500ba, 1e6sp, 1e9tok.");
  f("max_wall_time", max_wall_time, "Save and exit with 75 once the process has run this long: 3h50m.");
  f("optimizer", optimizer, "The optimizer.", {.fallback = "{decoupled_sgdw: {lr: 0.1}}"});
  f("freeze", freeze, "Glob patterns of parameters that are not trained. A layer's name stands for all of its own.");
  f("lora", lora, "Train low-rank changes to the model's layers, and keep its weights as they are.",
    {.optional = true, .full_paths_only = true});
  f("param_groups", param_groups,
    "Rates, decays and optimizers by pattern. A parameter belongs to the first group that matches it.",
    {.full_paths_only = true, .is_sequence = true, .implied_entry = ParamGroup::key});
  f("schedulers", schedulers, "Factors of the learning rate. Several multiply.");
  f("algorithms", algorithms, "Changes to the model, the data or the step that make training faster or better.");
  f("scale_schedule_ratio", scale_schedule_ratio, "Stretches max_duration and the schedules, except warm-ups.",
    {.above = 0});
  f("step_schedulers_every_batch", step_schedulers_every_batch, "False changes the rate only between epochs.");
  f("grad_accum", grad_accum,
    "Microbatches that a batch is split into, to save memory. auto doubles them whenever memory runs out.",
    {.min = 1, .max = 1e12});
  f("grad_clip_norm", grad_clip_norm, "Scale the gradients down to this L2 norm.", {.above = 0});
  f("seed", seed,
    "Decides the initial weights, the order of samples and all other draws. Default: drawn, and recorded.",
    {.min = 0, .max = 4294967295});

  f("train_subset_num_batches", train_subset_num_batches, "End each epoch after this many batches.", {.min = 1});
  f("datadir", datadir, "Replaces the datadir of every data set.");
  f("dataloader", dataloader, "How batches are prepared.");
  f("val_dataset", val_dataset, "Evaluation data, labelled `eval`.");
  f("val_fraction", val_fraction,
    "Hold this share of train_dataset out for evaluation, seeded and stratified by class, or the tail of running text.",
    {.above = 0, .below = 1});
  describe_split(f);
  f("evaluators", evaluators, "Several sets of evaluation data, each with a label.", {.full_paths_only = true});
  f("eval_batch_size", eval_batch_size, "Samples evaluated at a time, over all ranks. Default: train_batch_size.",
    {.min = 1, .max = 1e12});
  f("eval_subset_num_batches", eval_subset_num_batches, "Evaluate at most this many batches of each set.", {.min = 1});
  f("validate_every_n_epochs", validate_every_n_epochs, "Epochs between evaluations; 0 or less is never.");
  f("validate_every_n_batches", validate_every_n_batches, "Batches between evaluations; 0 or less is never.");
  f("compute_training_metrics", compute_training_metrics,
    "Also measure on training batches, with an extra forward pass in evaluation mode.");

  f("device", device, "Where to train.", {.fallback = "{cpu: {}}"});
  precision.describe(f);
  f("num_threads", num_threads, "Threads that compute. Default: OMP_NUM_THREADS, or this rank's share of the cores.",
    {.min = 1, .max = 1024});
  f("deterministic_mode", deterministic_mode,
    "Use only operators that repeat exactly. A GPU needs it for that; on the CPU the built-in models always do.");

  f("run_name", run_name,
    "The run's folder. It may quote keys: lr{optimizer.lr}. Default: the time and two random words.");
  f("output_dir", output_dir, "Where relative output paths start.");
  f("autoresume", autoresume, "The same as --resume: start, continue, or report that the run has finished.");
  f("accept_changed_data", accept_changed_data,
    "Go on from a checkpoint's clock and optimizer although the training data has changed. It is for one command.",
    {.since = 2});
  f("callbacks", callbacks, "Things that watch the run.");
  f("loggers", loggers, "Destinations for metrics and checkpoints, besides the run's folder.");
  parallel.describe(f);
  console.describe(f);
  profiler.describe(f);
  save.describe(f);
  load.describe(f);
  refuse_other_names(f);
}

void TrainerHparams::describe_split(Fields& f) {
  f("val_group", val_group, "A column. Rows that have the same value in it are held out together.", {.since = 2});
  f("val_time", val_time, "A column of dates or numbers. The latest rows are held out.", {.since = 2});
  f("val_folds", val_folds, "In place of val_fraction, cut train_dataset into this many folds, as sweep --folds does.",
    {.min = 2, .max = 1000, .since = 2});
  f("val_fold", val_fold, "The fold to hold out, from 1.", {.min = 1, .since = 2});
  f("positive_class", positive_class,
    "Of two classes, the one that F1 and AveragePrecision are for. Default: the rarer one.", {.since = 2});
}

void TrainerHparams::resolve(Checker& check) {
  if (train_dataset) {
    train_dataset->take_role(true);
    const std::string place = dotted("train_dataset", train_dataset.key());
    // Pairs of texts that belong together need no target, and named ones may come from the heads or the model.
    const TargetKind kind = objective ? objective->targets() : TargetKind::classes;
    const bool is_table = train_dataset.key() == TableData::key;
    if (kind != TargetKind::matches && (kind != TargetKind::named || !is_table)) {
      train_dataset->check_for_training(check, place);
    }
    if (!train_dataset->held_out) check.fail(place + ".held_out", "is for evaluation data; remove it here");
  }
  if (model && model->syncs_batch_norm()) parallel.sync_batch_norm = true;
  resolve_evaluation(check);
  resolve_algorithms(check);
  check_schedule(check);
  check_param_groups(check);
  if (check.is_valid("train_batch_size") && check.is_valid("grad_accum")) parallel.resolve(check, step());
  save.resolve(check);
  load.resolve(check);
  check_metric_names(check);

  precision.resolve(check);
  profiler.resolve(check);
  if (check.is_valid("train_batch_size") && grad_accum.count > train_batch_size) {
    check.fail("grad_accum", grad_accum.count, " microbatches cannot be made of ", train_batch_size,
               " samples; lower it, or raise train_batch_size");
  }
  if (autoresume && !can_resume()) {
    const std::string_view cause = save.weights_only ? "save_weights_only" : "save_num_checkpoints_to_keep";
    check.fail(save.folder ? cause : "save_folder", "leaves nothing to resume from; remove this key, or drop --resume");
  }
}

Precision TrainerHparams::precision_on(bool is_gpu, bool has_bf16) const {
  if (!is_gpu) return precision.resolved(Precision::fp32);
  bool takes_bf16 = has_bf16;
  if (const auto& deepspeed = parallel.deepspeed) {
    if (deepspeed->bf16) takes_bf16 = deepspeed->bf16->enabled.value_or(true);
    if (deepspeed->fp16) takes_bf16 = !deepspeed->fp16->enabled.value_or(true);
  }
  return precision.resolved(takes_bf16 ? Precision::bf16 : Precision::fp16);
}

std::vector<std::string> TrainerHparams::possible_metrics(bool only_usual) const {
  // Published sets have classes, and are too large to keep a result for each sample.
  const bool is_published =
      only_usual && train_dataset && train_dataset->is_published() && !train_dataset->own_targets();
  MetricList metrics;
  for (const ObjectiveHparams* candidate : objective_choice().candidates()) {
    if (is_published && !objective && candidate->targets() != TargetKind::classes) continue;
    if (!objective && candidate->follows_data()) continue;
    std::ranges::copy(candidate->possible_metrics(), std::back_inserter(metrics));
  }
  if (model->may_compute_loss() || has_open_metrics()) {
    std::ranges::copy(own_loss_metrics(), std::back_inserter(metrics));
  }

  std::vector<std::string> names;
  for (const Metric* metric : metrics) {
    if (is_published && metric->keeps_samples()) continue;
    if (std::ranges::count(names, metric->name) == 0) names.emplace_back(metric->name);
  }
  return names;
}

bool TrainerHparams::has_open_metrics() const {
  if (objective && objective->targets() == TargetKind::named) return true;
  return train_dataset && train_dataset->names_several_targets() && (!objective || objective.key() != "multi_label");
}

std::vector<std::string> TrainerHparams::evaluation_keys() const {
  std::vector<std::string> keys;
  const auto add = [&](const std::string& label, const std::vector<std::string>& names) {
    for (const std::string& name : names) keys.push_back(metric_key(label, name));
  };
  if (!evaluates_while_training()) return keys;
  const std::vector<std::string> usual = possible_metrics(true);
  if (val_dataset || split().holds_out()) add("eval", usual);
  for (const EvaluatorHparams* evaluator : evaluators.all()) {
    add(evaluator->label, evaluator->metric_names.value_or(usual));
  }
  return keys;
}

std::optional<Goal> TrainerHparams::goal(const std::vector<std::string>& keys) const {
  if (save.best_metric) {
    const std::string metric = find_metric(*save.best_metric, keys);
    return Goal{metric, direction_of(metric, save.best_mode, "save_best_mode")};
  }
  if (keys.empty()) return std::nullopt;
  for (const CallbackHparams* callback : callbacks.all()) {
    if (const auto own = callback->goal()) return Goal{find_metric(own->metric, keys), own->direction};
  }
  return Goal{keys.front(), usual_direction(keys.front())};
}

void TrainerHparams::check_metric_names(Checker& check) const {
  if (!check.is_valid("objective") || has_open_metrics()) return;
  if (!model || !check.is_valid("val_dataset") || !check.is_valid("val_fraction") || !check.is_valid("val_folds")) {
    return;
  }
  const std::vector<std::string> known = possible_metrics(false);
  for (const auto& [name, entry] : evaluators.entries) {
    for (const std::string& metric : static_cast<EvaluatorHparams&>(*entry).metric_names.value_or(known)) {
      if (std::ranges::count(known, metric) == 0) {
        check.fail(cat("evaluators.", name, ".metric_names"), "the model has no metric ", metric, "; ",
                   suggestion(metric, known));
      }
    }
  }
  if (save.best_metric) check.attempt("save_best_metric", [&] { find_metric(*save.best_metric, evaluation_keys()); });
  for (const auto& entry : callbacks.entries) {
    check.attempt("callbacks." + entry.name, [&] { callback_of(entry).check_metrics(evaluation_keys()); });
  }
}

void TrainerHparams::resolve_evaluation(Checker& check) {
  if (val_dataset) val_dataset->take_role(false);
  check_split(check);
  std::set<std::string> labels;
  for (const auto& [name, entry] : evaluators.entries) {
    const std::string& label = static_cast<EvaluatorHparams&>(*entry).label;
    if (!labels.insert(label).second) {
      check.fail(cat("evaluators.", name, ".label"), label, " is used twice; give each evaluator its own");
    }
  }
}

void TrainerHparams::check_split(Checker& check) const {
  const SplitSettings settings = split();
  if (val_fraction && val_folds) check.fail("val_folds", "val_fraction is set too; set one of them to None");
  if (val_dataset && settings.holds_out()) {
    check.fail(settings.key(), "val_dataset is set too; set one of them to None");
  }
  if ((val_dataset || settings.holds_out()) && !evaluators.entries.empty()) {
    const std::string other = val_dataset ? "val_dataset" : settings.key();
    check.fail("evaluators", other, " is set too; set ", other, " to None, or remove the evaluators");
  }
  if (!check.is_valid("val_fraction") || !check.is_valid("val_folds") || !check.is_valid("val_fold")) return;
  if (val_folds.has_value() != val_fold.has_value()) {
    check.fail(val_folds ? "val_folds" : "val_fold",
               "val_folds and val_fold go together; set both, or use sweep --folds");
  } else if (val_fold > val_folds) {
    check.fail("val_fold", "there are only ", settings.folds, " folds; lower it");
  }
  for (const auto& [name, column] : {std::pair("val_group", val_group), {"val_time", val_time}}) {
    if (column && !settings.holds_out()) {
      check.fail(name, "says how to hold samples out, and none are; set val_fraction, or set this to None");
    }
  }
}

void TrainerHparams::resolve_algorithms(Checker& check) {
  for (const Selection::Entry& entry : algorithms.entries) {
    const AlgorithmHparams& algorithm = algorithm_of(entry);
    const std::string path = "algorithms." + entry.name;
    if (check.is_valid(path)) scale_schedule_ratio = algorithm.schedule_ratio().value_or(scale_schedule_ratio);
    if (algorithm.leaves_parameters_unused() &&
        parallel.sync_strategy.value_or(SyncStrategy::forced_sync) != SyncStrategy::forced_sync) {
      check.fail("ddp_sync_strategy", entry.name,
                 " leaves some parameters without a gradient; write forced_sync, or leave it out");
    }
    if (const std::string_view conflict = algorithm.conflict_with_synced_norms();
        parallel.sync_batch_norm && !conflict.empty()) {
      check.fail(path, conflict);
    }
  }
}

void TrainerHparams::check_param_groups(Checker& check) const {
  if (!optimizer || !check.is_valid("optimizer") || optimizer->lr > 0) return;
  if (std::ranges::any_of(param_groups.all(), [](const ParamGroup* group) { return group->lr_or(0) > 0; })) {
    check.fail("param_groups",
               "a group's rate follows the optimizer's, which is 0; raise that, and freeze what is not to be trained");
  }
}

void TrainerHparams::check_schedule(Checker& check) const {
  if (max_duration.unit == Unit::duration) {
    check.fail("max_duration", "dur is a share of max_duration itself; use ep, ba, sp or tok");
  }
  if (max_duration.amount == 0) check.fail("max_duration", "is 0; train for at least 1ba, or use --dry-run");
  if (!check.is_valid("max_duration") || !check.is_valid("scale_schedule_ratio")) return;
  check.attempt("scale_schedule_ratio", [&] {
    // The length of an epoch is not known yet. What fails with long epochs fails with any.
    const Timeline timeline(max_duration, scale_schedule_ratio, 1'000'000);
    for (const auto& entry : schedulers.entries) {
      check.attempt("schedulers." + entry.name,
                    [&] { static_cast<Scheduler&>(*entry.hparams).multiplier({timeline, {}}); });
    }
  });
}

}  // namespace trainctl
