#include "train/assembly/assemble_data.h"

#include <algorithm>

#include "base/machine.h"
#include "train/assembly/assemble_algorithms.h"
#include "train/assembly/assemble_strategy.h"

namespace trainctl {
namespace {

void require_room_for_batch(const Dataset& dataset, std::int64_t batch_size, std::string_view key) {
  auto bytes = static_cast<double>(std::min(batch_size, dataset.size())) * sizeof(float);
  for (const std::int64_t length : dataset.info().input_shape) bytes *= static_cast<double>(length);
  require_memory(bytes, "one batch", cat("lower ", key));
}

bool pins_batches(const Recipe& recipe) { return recipe->dataloader->pin_memory && recipe->device->is_gpu(); }

class EvaluatorBuilder {
 public:
  EvaluatorBuilder(const Recipe& recipe, const DataInfo& trained_on, const Model& model)
      : recipe_(recipe), trained_on_(trained_on), needs_(needs_of_model(recipe, &model.assets)), model_(model) {}

  Evaluator build(const EvaluationSet& set) const {
    const auto& [path, label, dataset, settings, metric_names] = set;
    require_fit(path, dataset->info());
    const Sampling sampling{.batch_size = recipe_->eval_batch_size.value_or(recipe_->train_batch_size),
                            .shuffle = settings != nullptr && settings->shuffle.value(),
                            .drop_last = settings != nullptr && settings->drop_last.value(),
                            .max_batches = recipe_->eval_subset_num_batches,
                            .key = recipe_.key().with("evaluation"),
                            .share = batch_share(recipe_),
                            .pins = pins_batches(recipe_),
                            .buckets_lengths = recipe_->device->is_gpu()};
    require_room_for_batch(*dataset, sampling.batch_size, "eval_batch_size");
    const MetricList known = model_.objective->metrics_for(dataset->info().target);
    Evaluator evaluator{label, Loader(dataset, sampling, *recipe_->dataloader),
                        metric_names ? named_metrics(known, *metric_names, path) : usual_metrics(known)};
    if (const DatasetPtr corpus = dataset->corpus()) {
      Sampling whole = sampling;
      whole.shuffle = whole.drop_last = false;
      whole.max_batches.reset();
      evaluator.corpus.emplace(corpus, whole, *recipe_->dataloader);
    }
    const std::int64_t dropped = sampling.drop_last ? dataset->size() % sampling.batch_size : 0;
    if (dropped == dataset->size()) {
      throw recipe_.error_at(path, "drop_last leaves no batch to evaluate; set it to false");
    }
    if (dropped > 0) {
      log::warning(path, ": drop_last leaves ", dropped, " of ", dataset->size(), " samples out of every evaluation");
    }
    return evaluator;
  }

 private:
  MetricList named_metrics(const MetricList& known, const std::vector<std::string>& names,
                           const std::string& path) const {
    MetricList metrics;
    for (const std::string& name : names) {
      const auto found = std::ranges::find(known, name, &Metric::name);
      if (found == known.end()) {
        throw recipe_.error_at(path + ".metric_names", cat(name, " is not measured for these targets; choose from ",
                                                           join(names_of(known), ", ")));
      }
      metrics.push_back(*found);
    }
    for (const Metric* metric : known) {
      if (metric->is_required && std::ranges::count(metrics, metric) == 0) metrics.push_back(metric);
    }
    return metrics;
  }

  MetricList usual_metrics(MetricList metrics) const {
    constexpr std::int64_t most_classes = 100;
    const TargetInfo& target = trained_on_.target;
    const bool is_published = recipe_->train_dataset->is_published() && !target.is_dense();
    const bool is_text = trained_on_.kind == DataKind::text || needs_.is_for_text;
    std::erase_if(metrics, [&](const Metric* metric) {
      const TargetInfo& own =
          metric->part && *metric->part < target.parts.size() ? target.parts[*metric->part] : target;
      const bool has_many_targets =
          is_published || (own.has_classes() && own.kind != TargetKind::tags && !own.shape.empty());
      return (has_many_targets && metric->keeps_samples()) || (metric->is_for_text && !is_text) ||
             (std::max(model_.num_classes, own.num_classes) > most_classes &&
              metric->memory == MetricMemory::number_per_sample_and_class);
    });
    return metrics;
  }

  void require_fit(const std::string& path, const DataInfo& data) const {
    const bool are_both_text = data.target.has_tokens() && trained_on_.target.has_tokens();
    if (are_both_text && data.target.objective != trained_on_.target.objective) {
      throw recipe_.error_at(path, data.target.objective.empty()
                                       ? cat("has no pairs of answers, which a run of ", trained_on_.target.objective,
                                             " is scored on; for the loss on this file, evaluate an export of the run")
                                       : cat("is for ", data.target.objective,
                                             ", whose rewards need the reference model that only such a run "
                                             "has; for the loss on the better answers, set completion_field=chosen"));
    }
    if (needs_.is_for_text && data.kind == DataKind::text && data.target.kind == trained_on_.target.kind) {
      if (data.input_shape[0] > needs_.positions) {
        throw recipe_.error_at(path, cat("its samples have ", data.input_shape[0], " tokens, but the model takes ",
                                         needs_.positions, "; shorten them"));
      }
      DataInfo resized = data;
      resized.input_shape = trained_on_.input_shape;
      if (data.target.is_for_each_token()) resized.target.shape = resized.input_shape;
      require_same_kind(path, resized);
    } else {
      require_same_kind(path, data);
    }
  }

  void require_same_kind(const std::string& path, const DataInfo& data) const {
    // Arrays of ids can stand for running text.
    const auto kind_of = [](const TargetInfo& target) {
      return target.kind == TargetKind::next_tokens ? TargetKind::classes : target.kind;
    };
    const bool has_other_targets =
        kind_of(data.target) != kind_of(trained_on_.target) || data.target.objective != trained_on_.target.objective;
    if ((data.kind == DataKind::table) != (trained_on_.kind == DataKind::table) || has_other_targets ||
        data.target.shape != trained_on_.target.shape ||
        std::max<std::size_t>(data.inputs.size(), 1) != std::max<std::size_t>(trained_on_.inputs.size(), 1)) {
      throw recipe_.error_at(
          path,
          "its inputs or targets are of another kind than the training data's; evaluate on data of the same kind");
    }
    if (data.input_shape != trained_on_.input_shape) {
      throw recipe_.error_at(
          path, cat("its samples have shape ", shape_text(data.input_shape), ", but the training data's have ",
                    shape_text(trained_on_.input_shape), "; evaluate on data of the same shape"));
    }
    const std::int64_t classes = model_.num_classes;
    if (data.target.num_classes > classes) {
      throw recipe_.error_at(path, cat("has ", data.target.num_classes, " classes, but the model has ", classes,
                                       "; raise model.num_classes, or evaluate on other data"));
    }
  }

  const Recipe& recipe_;
  const DataInfo& trained_on_;
  ModelNeeds needs_;
  const Model& model_;
};

}  // namespace

Loader build_training_loader(const Recipe& recipe, const DatasetPtr& dataset) {
  const DatasetHparams& settings = *recipe->train_dataset;
  const std::optional<std::int64_t> subset = recipe->train_subset_num_batches;
  require_room_for_batch(*dataset, recipe->train_batch_size, "train_batch_size");
  Loader loader(dataset,
                {.batch_size = recipe->train_batch_size,
                 .shuffle = settings.shuffle.value(),
                 .drop_last = settings.drop_last.value(),
                 .augment = true,
                 .max_batches = subset,
                 .key = recipe.key().with("training"),
                 .share = batch_share(recipe),
                 .transform = sample_transforms(recipe, dataset->info()),
                 .pins = pins_batches(recipe),
                 .buckets_lengths = recipe->device->is_gpu()},
                *recipe->dataloader);
  if (loader.samples_per_epoch() == 0) {
    throw recipe.error_at("train_batch_size", cat("is more than the ", dataset->size(),
                                                  " training samples; lower it, or set train_dataset.drop_last=false"));
  }
  if (subset && *subset > loader.batches_per_epoch()) {
    log::warning("train_subset_num_batches is ", *subset, ", but an epoch has only ", loader.batches_per_epoch(),
                 " batches");
  } else if (subset && settings.shuffle.value()) {
    log::warning(
        "train_subset_num_batches takes other samples in each epoch; for the same ones, set "
        "train_dataset.shuffle=false");
  }
  return loader;
}

std::vector<Evaluator> build_evaluators(const Recipe& recipe, const RunData& data, const Model& model) {
  const EvaluatorBuilder builder(recipe, data.info, model);
  std::vector<Evaluator> evaluators;
  for (const EvaluationSet& set : data.evaluation) {
    evaluators.emplace_back(builder.build(set)).positive_class = data.provenance.record.positive_class.value_or(1);
  }
  return evaluators;
}

}  // namespace trainctl
