#include "train/dry_run.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <cmath>

#include "base/machine.h"
#include "base/table.h"
#include "parallel/microbatches.h"
#include "train/assembly/assemble_device.h"
#include "train/loop.h"
#include "train/memory/memory_plan.h"
#include "train/text_sample.h"
#include "train/trial_run.h"

namespace trainctl {
namespace {

std::string shape_and_type(const Tensor& tensor) {
  const std::string shape = shape_text(tensor.sizes());
  if (tensor.scalar_type() == at::kBFloat16) return shape + " bf16";
  return tensor.scalar_type() == at::kHalf ? shape + " fp16" : shape;
}

/// Lists each layer that has no children, as it runs.
class LayerLister final : public LayerObserver {
 public:
  explicit LayerLister(Layer& root) : layers_(all_layers(root)) {}

  void saw(const Layer& layer, const Tensors& outputs) override {
    const auto known = std::ranges::find(layers_, &layer, &Child::layer);
    if (outputs.empty() || known == layers_.end() || !layer.children().empty()) return;
    std::int64_t parameters = 0;
    for (const auto& [name, tensor, in_state_dict] : layer.tensors()) {
      parameters += tensor.defined() && tensor.requires_grad() ? tensor.numel() : 0;
    }

    table.rows.push_back({{known->name}, {layer.kind()}, {shape_and_type(outputs[0])}, {with_commas(parameters)}});
  }

  Table table{.columns = {"layer", "kind", "output", "parameters"}};

 private:
  std::vector<Child> layers_;
};

std::string_view plural_of(Unit unit) {
  if (unit == Unit::token) return "tokens";
  return unit == Unit::batch ? "batches" : "samples";
}

void print_model(const State& state) {
  const at::NoGradGuard no_grad;
  // All of a batch that was split to fit might not.
  const Batch batch = split_evenly(state.batch, state.automatic_microbatches.value_or(1))[0];
  LayerLister lister(*state.model.root);
  for (const Tensor& input : batch.inputs) {
    lister.table.rows.push_back({{"input"}, {}, {shape_text(input.sizes())}, {}});
  }
  Context context = state.model.context_for(batch, Mode::eval);
  context.observer = &lister;
  state.model.objective->run_model(state.model, batch, context);
  lister.table.rows.push_back({{"total"}, {}, {}, {with_commas(count_parameters(state.tensors))}});
  print_line(Stream::err, lister.table.to_text());
}

Numbers report_memory(const MemoryPlan& plan, Ranks ranks) {
  Table table{.columns = {"memory", ranks.in_all > 1 ? cat("each of ", ranks.in_all, " ranks") : "one process"}};
  Numbers bytes;
  std::vector<std::pair<std::string, double>> rows = plan.parts();
  rows.emplace_back(plan.is_on_gpu ? "gpu_peak" : "peak", plan.peak());
  for (const auto& [name, size] : rows) {
    table.rows.push_back({{name}, {memory_text(size)}});
    bytes[name] = std::round(size);
  }
  print_line(Stream::err, table.to_text());
  return bytes;
}

bool fits_in_one_process(const Assembly& run, const Recipe& recipe, Ranks ranks) {
  if (ranks.in_all == 1) return true;
  MemoryPlan alone = plan_memory(run, recipe, Ranks());
  alone.activations *= static_cast<double>(ranks.in_all);
  alone.evaluation = 0;
  return alone.peak() <= static_cast<double>(memory_size());
}

}  // namespace

Result dry_run(const Recipe& recipe, Ranks ranks) {
  prepare_device(recipe.hparams());
  recipe.within("", [&] { recipe->parallel.require_fit(ranks.in_all, recipe->step()); });
  recipe->console.progress_bar = false;
  recipe->console.log_to_console = false;
  recipe->loggers.entries.clear();
  std::erase_if(recipe->callbacks.entries,
                [](const Selection::Entry& entry) { return callback_of(entry).acts_outside(); });
  TrialRun trial(recipe);
  trial.start(ranks);
  Assembly& run = trial.assembly();
  Result result{.run = Result::Run{.name = recipe.run_name()}};
  const MemoryPlan plan = plan_memory(run, recipe, ranks);
  result.memory = report_memory(plan, ranks);
  try {
    require_room(plan, run, recipe, ranks);
  } catch (const Error&) {
    Result refusal = Result::of_failure(std::current_exception());
    refusal.memory = result.memory;
    return refusal;
  }
  split_as_planned(plan, run.state);
  if (!fits_in_one_process(run, recipe, ranks)) {
    log::info("one process cannot hold what these ranks share, so no step is taken");
    return result;
  }
  move_to_device(run, recipe.hparams());

  State& state = run.state;
  const Loader& loader = run.loader.value();
  const Time length = run.schedule.value().timeline.unscaled(state.max_duration);
  log::info(with_commas(loader.dataset().size()), " training samples, ", with_commas(loader.batches_per_epoch()),
            " batches an epoch, ", with_commas(length.count()), ' ', plural_of(length.unit), " in all");
  for (const Evaluator& evaluator : run.evaluators) {
    log::info(with_commas(evaluator.loader.samples_per_epoch()), " samples in ", evaluator.label);
  }

  state.clock = {};
  Position position;
  Loop(run, recipe.hparams(), position, {.is_interrupted = [&] { return state.clock.batch > 0; }}).run();
  print_model(state);
  print_text_sample(loader.dataset());
  result.run = Result::Run{.name = recipe.run_name(), .clock = state.clock, .metrics = state.metrics};
  return result;
}

}  // namespace trainctl
