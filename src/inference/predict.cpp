#include "inference/predict.h"

#include <ATen/core/grad_mode.h>

#include "base/encoding.h"
#include "base/log.h"
#include "base/signals.h"
#include "inference/prediction_writer.h"
#include "kernels/cpu/threads.h"
#include "nn/passes/fusion.h"
#include "nn/token_prediction.h"
#include "text/tokenizer.h"
#include "train/assembly/assemble_device.h"
#include "train/run/stored_run.h"

namespace trainctl {

namespace {

/// A language model's classes are its tokens, and it is asked for one of them a sample.
DataInfo as_shown(DataInfo data, const StoredRun& run) {
  if (data.kind != DataKind::text) return data;
  const Tokenizer& tokenizer = run.tokenizer();
  if (!data.has_token_targets()) return data;
  data.target_shape.clear();
  for (TokenId id = 0; id < tokenizer.size(); ++id) {
    const std::string& bytes = tokenizer.bytes_of(id);
    const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; };
    data.class_names.push_back(
        is_utf8(bytes) && !bytes.empty() && std::ranges::none_of(bytes, is_control) ? bytes : cat('<', id, '>'));
  }
  return data;
}

}  // namespace

void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options, ByteSink& output) {
  constexpr std::int64_t largest_usual_batch = 256;
  const StoredRun run(checkpoint);
  const Recipe& recipe = run.recipe;
  const DataInfo& data = run.checkpoint.data;
  LoaderHparams loading;
  const int threads = kernels::configure_cpu(std::nullopt, false);
  loading.num_workers = data.kind == DataKind::images ? threads : 0;
  Model model = run.model();
  fuse_layers(*model.root);
  place_for_inference(model, recipe.hparams(), options.device);

  const DataInfo shown = as_shown(data, run);
  FeedSettings settings = options.input;
  settings.pads_to_longest = recipe->model->needs(&model.assets).text_task.has_value();
  const std::unique_ptr<Feed> feed = open_feed(input, *recipe->train_dataset, data, settings);
  const std::int64_t trained_batch =
      recipe->eval_batch_size.value_or(recipe->train_batch_size / recipe->grad_accum.count);
  const std::int64_t batch_size = options.batch_size.value_or(
      data.kind == DataKind::table ? largest_usual_batch : std::min(trained_batch, largest_usual_batch));
  PredictionWriter writer(output, shown, options, feed->id_column());
  const at::NoGradGuard no_grad;
  std::vector<std::string> ids;
  while (const DatasetPtr portion = feed->next(ids)) {
    Loader loader(portion, {.batch_size = batch_size, .buckets_lengths = !model.device.is_cpu()}, loading);
    for (std::int64_t done = 0; loader.has_batch_at(done); done += batch_size) {
      heed_stop_signal();
      const Batch batch = loader.fetch(0, done);
      Tensors outputs = model.forward(batch, Mode::eval);
      if (data.has_token_targets()) outputs[0] = scored_rows(outputs[0], batch.targets);
      for (Tensor& scores : outputs) scores = scores.cpu();
      writer.write(model.objective->predictions(outputs),
                   std::span(ids).subspan(ids.empty() ? 0 : static_cast<std::size_t>(done)));
    }
  }
  writer.finish();
}

}  // namespace trainctl
