#include "inference/predict.h"

#include <ATen/core/grad_mode.h>

#include "base/encoding.h"
#include "base/log.h"
#include "base/signals.h"
#include "data/loading/piped_feed.h"
#include "inference/image_results.h"
#include "kernels/cpu/threads.h"
#include "nn/passes/fusion.h"
#include "objectives/named/named_outputs.h"
#include "text/tokenizer/tokenizer.h"
#include "train/assembly/assemble_device.h"
#include "train/run/pretrained_run.h"
#include "train/run/stored_run.h"

namespace trainctl {

namespace {

/// Hands the objective a threshold, and throws for options that do not suit the model.
void apply_options(const Model& model, const PredictOptions& options) {
  const bool finds_things = model.objective->image_predictor() != nullptr;
  if (options.overlays && !finds_things) {
    throw BadKey("overlays", "is for models that find masks or boxes in images; remove it");
  }
  if (options.threshold && !finds_things && (options.output || !model.objective->set_threshold(*options.threshold))) {
    throw BadKey("threshold", "is for boxes, labels, or one of two classes; remove it");
  }
  if (options.output && model.outputs.empty()) {
    throw BadKey("output", "only an exported model under own_loss or multi_head has outputs with names; remove it");
  }
  if (options.output && options.with_probabilities) {
    throw BadKey("probabilities", "--output writes the model's numbers as they are; remove one of the two");
  }
}

PredictedColumns predicted_columns(const Model& model, const Tensors& outputs, const Batch& batch,
                                   const PredictOptions& options) {
  if (!options.output) return model.objective->predict(outputs, batch, options.with_probabilities);
  const std::size_t place = output_named(model.outputs, *options.output, "output");
  return {output_column(model.outputs, place, outputs, options.wants_arrays)};
}

}  // namespace

Predictor::Predictor(std::string checkpoint) : checkpoint_(std::move(checkpoint)) {}
Predictor::~Predictor() = default;

const StoredRun& Predictor::stored() {
  if (!stored_) stored_ = std::make_unique<StoredRun>(checkpoint_);
  return *stored_;
}

bool Predictor::predicts_masks() { return stored().checkpoint.data.target.kind == TargetKind::masks; }

bool Predictor::has_named_outputs() {
  return stored().recipe->objective_choice().for_targets(stored().checkpoint.data.target).takes_named_outputs();
}

void Predictor::predict(const fs::path& input, const PredictOptions& options, PredictionWriter& writer) {
  constexpr std::int64_t largest_usual_batch = 256;
  const StoredRun& run = stored();
  const Recipe& recipe = run.recipe;
  DataInfo data = run.checkpoint.data;
  if (const std::vector<std::string>& columns = options.input.text_columns; !columns.empty()) {
    if (data.text.columns.empty()) throw BadKey("text", "the model does not read a column of text; remove it");
    if (columns.size() > 2) throw BadKey("text", "takes one column or two; join the others in the file");
    if (!data.text.sentences) data.text.columns = columns;
  }
  LoaderHparams loading;
  const int threads = kernels::configure_cpu(std::nullopt, false);
  loading.num_workers = data.kind == DataKind::images ? threads : 0;
  Model model = run.model();
  fuse_layers(*model.root);
  place_for_inference(model, recipe, options.device);

  if (data.kind == DataKind::text) run.tokenizer();  // It throws if there is none.
  FeedSettings settings = options.input;
  settings.pads_to_longest = recipe->model->needs(&model.assets).is_for_text;
  const std::unique_ptr<Feed> feed =
      options.pipe ? open_piped_feed(*options.pipe, input, options.streams, *recipe->train_dataset, data, settings)
                   : open_feed(input, *recipe->train_dataset, data, settings);
  const std::int64_t trained_batch =
      recipe->eval_batch_size.value_or(recipe->train_batch_size / recipe->grad_accum.count);
  const std::int64_t batch_size = options.batch_size.value_or(
      data.kind == DataKind::table ? largest_usual_batch : std::min(trained_batch, largest_usual_batch));
  const ImagePredictor* of_images = model.objective->image_predictor();
  apply_options(model, options);
  if (options.output && std::ranges::any_of(data.target.each(), &TargetInfo::is_scaled)) {
    log::info(
        "--output writes the model's numbers as they are; leave it out for predictions in the targets' own units");
  }
  if (data.target.kind == TargetKind::boxes) writer.take_ids(coco_ids_for(data.target, feed->coco_ids));
  std::optional<ImageResults> images;
  bool has_written = false;
  const auto write = [&](const Tensors& outputs, const Batch& batch, std::span<const std::string> ids) {
    PredictedColumns columns =
        images ? images->write(outputs, batch) : predicted_columns(model, outputs, batch, options);
    if (const std::string name = feed->id_column(); !name.empty()) {
      ids = ids.first(columns[0].size());
      PredictedColumn::Texts names(ids.begin(), ids.end());
      if (options.pipe && names.size() == 1 && names[0] == input.native()) names[0] = options.pipe->native();
      columns.insert(columns.begin(), {name, std::move(names)});
    }
    writer.write(columns);
    has_written = true;
  };
  const at::NoGradGuard no_grad;
  std::vector<std::string> ids;
  while (const DatasetPtr portion = feed->next(ids)) {
    if (of_images != nullptr) images.emplace(*of_images, options, input, ids);
    Loader loader(portion, {.batch_size = batch_size, .buckets_lengths = !model.device.is_cpu()}, loading);
    for (std::int64_t done = 0; loader.has_batch_at(done); done += batch_size) {
      throw_if_stop_requested();
      const Batch batch = loader.fetch(0, done);
      write(model.forward(batch, Mode::eval), batch,
            std::span(ids).subspan(ids.empty() ? 0 : static_cast<std::size_t>(done)));
    }
  }
  if (!has_written) write({}, {}, {});
  writer.finish();
}

}  // namespace trainctl
