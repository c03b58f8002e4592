#include "train/evaluate.h"

#include <ATen/core/grad_mode.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "base/trace.h"
#include "core/device.h"
#include "distributed/comm/messages.h"
#include "metrics/merging.h"
#include "metrics/metric_set.h"

namespace trainctl {
namespace {

void add_values(const MetricSet& measured, const std::string& label, Metrics& out) {
  for (const auto& [name, value] : measured.values()) out.emplace_back(metric_key(label, name), value);
}

void add_baselines(const MetricSet& measured, const std::string& label, Metrics& out) {
  for (const auto& [name, value] : measured.baselines()) {
    out.emplace_back(cat(baseline_prefix, label, '/', name), value);
  }
}

void record(const Metrics& metrics, State& state, Hooks& hooks) {
  for (const auto& [key, value] : metrics) {
    state.metrics[key] = value;
    hooks.output().record.emplace_back(key, value);
  }
}

Tensors outputs_to_score(const State& state, const Strategy& strategy, const Batch& batch) {
  return batch.is_padding && !strategy.infers_together() ? Tensors() : strategy.infer(state, batch);
}

void measure(const Model& model, const Tensors& outputs, const Batch& batch, MetricSet& metrics) {
  if (outputs.empty()) return;
  model.score(outputs, batch, [&](const Scored& scored) {
    if (!batch.is_padding) metrics.update(scored);
  });
}

void merge_and_summarise(MetricSet& measured) {
  for (MetricState* state : measured.states()) merge_over_ranks(*state);
  measured.summarise();
}

/// False if it is cut short.
bool measure_all(State& state, Hooks& hooks, const Strategy& strategy, Loader& loader, MetricSet& measured,
                 const std::function<bool()>& should_stop) {
  Microbatch& part = state.microbatch;
  for (std::int64_t samples = 0; loader.has_batch_at(samples);) {
    if (dist::on_any_rank(should_stop())) return false;
    {
      const Span span(Work::data, "dataloader/" + state.eval.label);
      part.batch = loader.fetch(0, samples);
      upload_inputs(part.batch, state.model.device);
    }
    samples += part.batch.samples_of_all_ranks;
    hooks.fire(Event::eval_batch_start, state);
    hooks.fire(Event::eval_before_forward, state);
    part.outputs = outputs_to_score(state, strategy, part.batch);
    hooks.fire(Event::eval_after_forward, state);
    measure(state.model, part.outputs, part.batch, measured);
    ++state.eval.batches_done;
    hooks.fire(Event::eval_batch_end, state);
    part = {};
  }
  return true;
}

}  // namespace

std::vector<std::string> metric_keys(const std::vector<Evaluator>& evaluators) {
  std::vector<std::string> keys;
  for (const Evaluator& evaluator : evaluators) {
    for (const std::string& name : names_of(evaluator.metrics)) keys.push_back(metric_key(evaluator.label, name));
  }
  return keys;
}

bool evaluate(State& state, Hooks& hooks, const Strategy& strategy, std::vector<Evaluator>& evaluators, LogLevel level,
              const std::function<bool()>& should_stop) {
  const at::NoGradGuard no_grad;
  Objective& objective = *state.model.objective;
  Metrics metrics;
  std::map<std::string, Diagnostics> diagnostics;
  const bool has_baseline =
      std::ranges::any_of(state.metrics, [](const auto& metric) { return metric.first.starts_with(baseline_prefix); });
  hooks.fire(Event::eval_start, state);
  // An algorithm may have put other weights in the model, which must not be saved in place of its own.
  auto if_cut_short = c10::make_scope_exit([&] { hooks.tell_algorithms(Event::eval_end, state); });
  for (auto& [label, loader, wanted, positive_class, corpus, gives_types] : evaluators) {
    state.eval = {.label = label, .batches = loader.batches_per_epoch() + (corpus ? corpus->batches_per_epoch() : 0)};
    MetricOptions options = objective.metric_options();
    options.positive_class = positive_class;
    // Further evaluators are scored with what the first has chosen.
    const bool calibrates = state.optimizer && &label == &evaluators.front().label;
    MetricSet measured(
        wanted, options,
        {.baselines = !has_baseline, .diagnostics = true, .by_type = gives_types, .chooses_thresholds = calibrates});
    if (!measure_all(state, hooks, strategy, loader, measured, should_stop)) return false;
    if (corpus && !measure_all(state, hooks, strategy, *corpus, measured, should_stop)) return false;
    merge_and_summarise(measured);
    if (calibrates) {
      const Metrics values = measured.values();
      objective.calibrate({positive_class, {values.begin(), values.end()}});
    }
    add_values(measured, label, metrics);
    metrics.emplace_back(metric_key(label, "samples"), loader.samples_per_epoch());
    add_baselines(measured, label, metrics);
    diagnostics[label] = measured.diagnostics();
  }
  record(metrics, state, hooks);
  state.diagnostics = std::move(diagnostics);
  if_cut_short.release();
  hooks.fire(Event::eval_end, state);
  hooks.publish(level, state.clock);
  return true;
}

void measure_training_batch(State& state, Hooks& hooks, const Strategy& strategy, Numbers& sums) {
  const at::NoGradGuard no_grad;
  const Objective& objective = *state.model.objective;
  MetricSet measured(objective.training_metrics(), objective.metric_options(), {});
  measure(state.model, outputs_to_score(state, strategy, state.batch), state.batch, measured);
  merge_and_summarise(measured);
  Numbers& own = measured.states()[0]->sums;
  for (const auto& [name, sum] : own) sums[name] += sum;
  own = sums;
  Metrics metrics;
  add_values(measured, "train", metrics);
  record(metrics, state, hooks);
}

}  // namespace trainctl
