#include "train/assemble_data.h"

#include <algorithm>

#include "base/machine.h"

namespace trainctl {
namespace {

DatasetPtr open(const Recipe& recipe, const Choice<DatasetHparams>& dataset) {
  const std::optional<fs::path> folder = recipe->datadir ? recipe->datadir : dataset->datadir;
  if (folder && !dataset->reads_files()) {
    log::info("datadir is not used by ", dataset.key(), ", which reads no files here");
  }
  return dataset->open(folder.value_or(cache_folder() / "datasets"));
}

void require_room_for_batch(const Dataset& dataset, std::int64_t batch_size, std::string_view key) {
  auto bytes = static_cast<double>(std::min(batch_size, dataset.size())) * sizeof(float);
  for (const std::int64_t length : dataset.info().input_shape) bytes *= static_cast<double>(length);
  require_memory(bytes, "one batch", cat("lower ", key));
}

class EvaluatorBuilder {
 public:
  EvaluatorBuilder(const Recipe& recipe, const DataInfo& trained_on) : recipe_(recipe), trained_on_(trained_on) {}

  /// `settings` is null for held-out data, which is read once, in order.
  Evaluator build(const std::string& path, const std::string& label, const DatasetPtr& dataset,
                  const DatasetHparams* settings) const {
    require_fit(path, dataset->info());
    const Sampling sampling{.batch_size = recipe_->eval_batch_size.value_or(recipe_->train_batch_size),
                            .shuffle = settings != nullptr && settings->shuffle.value(),
                            .drop_last = settings != nullptr && settings->drop_last.value(),
                            .max_batches = recipe_->eval_subset_num_batches,
                            .key = recipe_.key().with("evaluation")};
    require_room_for_batch(*dataset, sampling.batch_size, "eval_batch_size");
    Evaluator evaluator{label, Loader(dataset, sampling, *recipe_->dataloader), recipe_->model->metric_names()};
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
  void require_fit(const std::string& path, const DataInfo& data) const {
    if (data.input_shape != trained_on_.input_shape) {
      throw recipe_.error_at(
          path, cat("its samples have shape ", shape_text(data.input_shape), ", but the training data's have ",
                    shape_text(trained_on_.input_shape), "; evaluate on data of the same shape"));
    }
    const std::int64_t classes = recipe_->model->classes_for(trained_on_);
    if (data.num_classes > classes) {
      throw recipe_.error_at(path, cat("has ", data.num_classes, " classes, but the model has ", classes,
                                       "; raise model.num_classes, or evaluate on other data"));
    }
  }

  const Recipe& recipe_;
  const DataInfo& trained_on_;
};

}  // namespace

Holdout open_training_data(const Recipe& recipe) {
  const DatasetPtr whole = open(recipe, recipe->train_dataset);
  const std::optional<double> fraction = recipe->val_fraction;
  return fraction ? hold_out(whole, *fraction, recipe.key().with("holdout")) : Holdout{.kept = whole};
}

Loader build_training_loader(const Recipe& recipe, const DatasetPtr& dataset) {
  const DatasetHparams& settings = *recipe->train_dataset;
  const std::optional<std::int64_t> subset = recipe->train_subset_num_batches;
  require_room_for_batch(*dataset, recipe->train_batch_size, "train_batch_size");
  Loader loader(dataset,
                {recipe->train_batch_size, settings.shuffle.value(), settings.drop_last.value(), true, subset,
                 recipe.key().with("training")},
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

std::vector<Evaluator> build_evaluators(const Recipe& recipe, const DatasetPtr& held_out, const DataInfo& trained_on) {
  const EvaluatorBuilder builder(recipe, trained_on);
  std::vector<Evaluator> evaluators;
  if (held_out) evaluators.push_back(builder.build("val_fraction", "eval", held_out, nullptr));
  if (const auto& data = recipe->val_dataset) {
    evaluators.push_back(builder.build("val_dataset", "eval", open(recipe, data), &*data));
  }
  for (const auto& entry : recipe->evaluators.entries) {
    const auto& settings = static_cast<const EvaluatorHparams&>(*entry.hparams);
    const std::string path = "evaluators." + entry.name;
    evaluators.push_back(
        builder.build(path, settings.label, open(recipe, settings.eval_dataset), &*settings.eval_dataset));
    if (settings.metric_names) evaluators.back().metric_names = *settings.metric_names;
  }
  return evaluators;
}

}  // namespace trainctl
