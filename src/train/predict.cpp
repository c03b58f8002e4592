#include <ATen/core/grad_mode.h>

#include "base/log.h"
#include "base/signals.h"
#include "kernels/cpu.h"
#include "nn/fusion.h"
#include "train/prediction_writer.h"
#include "train/stored_run.h"

namespace trainctl {

void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options, ByteSink& output) {
  constexpr std::int64_t largest_usual_batch = 256;
  const StoredRun run(checkpoint);
  const Recipe recipe({}, run.harmless_recipe());
  const DataInfo& data = run.checkpoint.data;
  LoaderHparams loading;
  const int threads = kernels::configure_cpu(std::nullopt, false);
  loading.num_workers = data.kind == DataKind::images ? threads : 0;
  const Model model = run.model(recipe);
  fuse_layers(*model.root);

  const std::unique_ptr<Feed> feed = open_feed(input, *recipe->train_dataset, data, options.input);
  const std::int64_t trained_batch =
      recipe->eval_batch_size.value_or(recipe->train_batch_size / recipe->grad_accum.count);
  const std::int64_t batch_size = options.batch_size.value_or(
      data.kind == DataKind::table ? largest_usual_batch : std::min(trained_batch, largest_usual_batch));
  PredictionWriter writer(output, data, options, feed->id_column());
  const at::NoGradGuard no_grad;
  std::vector<std::string> ids;
  while (const DatasetPtr portion = feed->next(ids)) {
    Loader loader(portion, {.batch_size = batch_size}, loading);
    for (std::int64_t done = 0; loader.has_batch_at(done); done += batch_size) {
      if (!stop_signal().empty()) {
        throw Error(ExitCode::interrupted, "stopped by ", stop_signal(), "; run the command again");
      }
      const Tensor predictions = model.objective->predictions(model.forward(loader.fetch(0, done), Mode::eval));
      writer.write(predictions, std::span(ids).subspan(ids.empty() ? 0 : static_cast<std::size_t>(done)));
    }
  }
  writer.finish();
}

}  // namespace trainctl
