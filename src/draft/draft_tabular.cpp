#include "draft/draft_tabular.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/log.h"
#include "draft/training_time.h"
#include "models/tabular/column_fitting.h"

namespace trainctl {

namespace {

constexpr double tabular_rate = 0.02;

struct TabularPlan {
  std::int64_t width = 0;
  std::int64_t depth = 0;
  std::int64_t members = 0;
  std::int64_t embedding_width = 0;
  std::vector<std::int64_t> bins;
  std::int64_t batch = 0;
  std::int64_t steps = 0;
  double decay = 0;
};

std::int64_t power_of_two_within(double wanted, std::int64_t least, std::int64_t most) {
  return std::clamp(static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(wanted))), least, most);
}

/// What is held out is never trained on, so it is no more than a score needs. The latest rows are missed the most.
double tabular_held_out(std::int64_t rows, bool holds_out_latest) {
  if (rows < 1000) return 0.2;
  if (rows < 3000) return holds_out_latest ? 0.1 : 0.15;
  return holds_out_latest || rows > 50'000 ? 0.05 : 0.1;
}

TabularPlan plan_tabular(double rows, std::size_t columns) {
  constexpr double least_rows_a_bin = 40;
  const bool is_large = rows > 30'000;
  TabularPlan plan;
  // An ensemble guards against overfitting, so a large table spends its time on size instead.
  plan.width = rows > 300'000 ? 256 : 128;
  plan.depth = is_large ? 3 : 2;
  plan.members = is_large ? 4 : 8;
  plan.embedding_width = power_of_two_within(512 / static_cast<double>(columns), 2, 8);
  plan.bins = {4};
  for (const std::int64_t count : {16, 64, 256}) {
    if (rows >= least_rows_a_bin * static_cast<double>(count)) plan.bins.push_back(count);
  }
  // Any fold of a cross-validation has half the rows.
  plan.batch = std::min(power_of_two_within(2 * std::sqrt(rows), 32, 1024), power_of_two_within(rows / 2, 1, 1024));
  plan.steps = 200 * std::llround(5 * std::pow(std::max(rows / 4000, 1.0), 0.4));
  // A weight is forgotten in about 1 / (rate * decay) steps. That must grow with the run, and shrink where many columns
  // bring much noise.
  const double noise = std::clamp(std::sqrt(static_cast<double>(columns) / 20), 1.0, 4.0);
  plan.decay = noise * std::min(0.15, 6 / (tabular_rate * static_cast<double>(plan.steps)));
  return plan;
}

double tabular_seconds(const TabularPlan& plan, const std::vector<InputColumn>& columns, const TargetInfo& target) {
  constexpr double flops_with_passes = 9;  // 6 for each weight and row, and half as much again for all else.
  std::int64_t outputs = 0;
  for (const TargetInfo& part : target.each()) outputs += std::max<std::int64_t>(part.num_classes, 1);
  const std::int64_t inputs = std::ssize(columns) * plan.embedding_width;
  const std::int64_t layers = plan.width * (inputs + ((plan.depth - 1) * plan.width) + outputs);
  std::int64_t embeddings = 0;
  for (const InputColumn& column : columns) embeddings += column.codes > 0 ? column.codes : plan.bins.back() * 4 / 3;
  const auto weights = static_cast<double>(layers + (embeddings * plan.embedding_width));
  const double flops = flops_with_passes * static_cast<double>(plan.batch * plan.members * layers);
  return static_cast<double>(plan.steps) * (seconds_for_flops(flops) + seconds_for_updates(weights));
}

std::string tabular_model_yaml(const TabularPlan& plan, const TargetInfo& target) {
  const std::vector<std::int64_t> hidden(static_cast<std::size_t>(plan.depth), plan.width);
  return cat("  tabular:\n    hidden: ", shape_text(hidden), "\n    members: ", plan.members,
             "  # Of the ensemble. The time grows in proportion.\n    embedding_width: ", plan.embedding_width,
             "\n    bins: ", shape_text(plan.bins), '\n', loss_hints_yaml(target));
}

std::string tabular_training_yaml(const TabularPlan& plan, const TargetInfo& target) {
  const std::string_view metric = best_metric_for(target);
  return cat("optimizer:\n  adamw: {lr: ", tabular_rate,
             ", betas: [0.9, 0.99], weight_decay: ", significant(plan.decay, 2),
             R"(}
param_groups:
  - {params: [embedding.weight], weight_decay: )",
             significant(2 * plan.decay, 2), R"(}
  - {params: [members.weight, "*.bias"], weight_decay: 0}
schedulers:
  - cosine_decay_with_warmup: {t_warmup: 0.05dur}
algorithms:
  - ema: {half_life: )",
             plan.steps / 10,
             "ba}  # The average of the weights is what is scored and shipped.\ntrain_batch_size: ", plan.batch,
             "\nmax_duration: ", plan.steps, "ba\nvalidate_every_n_batches: ", plan.steps / 25,
             "\nvalidate_every_n_epochs: 0\ncallbacks:\n  - early_stopper: {monitor: ", metric, R"(, patience: 0.4dur}
precision: fp32
seed: 17

output_dir: runs
save_interval: 3m
save_best_metric: )",
             metric, "  # Also keeps the checkpoint that measures best.\n");
}

}  // namespace

void draft_tabular(Draft& draft, const DataInfo& data, bool holds_out_latest) {
  const std::vector<InputColumn> columns = input_columns(data);
  const double held_out = tabular_held_out(draft.samples, holds_out_latest);
  const TabularPlan plan = plan_tabular(static_cast<double>(draft.samples) * (1 - held_out), columns.size());
  const std::string duration = duration_on_this_machine(tabular_seconds(plan, columns, draft.target));
  log::info("training should take ", duration);
  if (static_cast<double>(draft.samples) * held_out < 10) {
    log::warning("so few rows are held out that their score says little; measure with trainctl sweep --folds 5");
  }
  draft.about += ".\n# That should take " + duration;
  draft.held_out = held_out;
  draft.model = tabular_model_yaml(plan, draft.target);
  draft.training = tabular_training_yaml(plan, draft.target);
}

}  // namespace trainctl
