#include "parallel/pipeline.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include <numeric>

#include "base/log.h"
#include "core/autocast.h"
#include "distributed/comm/backward.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "kernels/cpu/threads.h"
#include "parallel/microbatches.h"
#include "parallel/model_cuts.h"

namespace trainctl {

namespace {

dist::Group stages_of_this_copy(std::int64_t stages) {
  std::vector<int> ranks(static_cast<std::size_t>(stages));
  std::iota(ranks.begin(), ranks.end(), dist::get_rank() - (dist::get_rank() % stages));
  return dist::group_of(ranks);
}

std::vector<Graph> balanced_parts(Layer& root, std::size_t count, const Batch& sample) {
  auto* graph = dynamic_cast<Graph*>(&root);
  if (graph == nullptr) {
    throw BadKey("pipeline", "an ", root.kind(), " model cannot be cut; remove this key, and shard with `deepspeed`");
  }
  Graph flat = flattened(std::move(*graph));
  if (flat.steps.size() < count) {
    throw BadKey("pipeline", "the model has ", counted(std::ssize(flat.steps), "layer"),
                 " to cut between, too few for ", count, " parts; use fewer stages or chunks");
  }
  const std::vector<std::size_t> starts = balanced_cuts(step_costs(flat, sample), count);
  return cut_graph(std::move(flat), starts);
}

}  // namespace

Pipeline::Pipeline(const ParallelSettings& settings, dist::Group copies, State& state, const Batch& sample)
    : Replicated(copies),
      shape_{settings.pipeline->stages, settings.pipeline->num_model_chunks.value_or(1), settings.microbatches(1),
             settings.pipeline->schedule == PipelineSchedule::interleaved},
      stage_(dist::get_rank() % shape_.stages),
      link_(stages_of_this_copy(shape_.stages)),
      mailbox_(link_, shape_, stage_) {
  std::map<const void*, std::string> names;
  for (const StoreEntry& entry : state.tensors) names[entry.tensor.unsafeGetTensorImpl()] = entry.name;
  std::int64_t number = 0;
  for (Graph& part : balanced_parts(*state.model.root, static_cast<std::size_t>(last_part() + 1), sample)) {
    const std::int64_t stage = number++ % shape_.stages;
    const TensorStore own = gather_tensors(part);
    log::info("stage ", stage, ": ", part.steps.front().name, " to ", part.steps.back().name, ", ",
              counted(count_parameters(own), "parameter"));
    for (const StoreEntry& entry : own) holders_[names.at(entry.tensor.unsafeGetTensorImpl())].insert(stage);
    if (stage == stage_) chunks_.push_back(std::make_unique<Graph>(std::move(part)));
  }
  state.model.root.reset();
  for (StoreEntry& entry : state.tensors) entry.placement.is_held = holders_.at(entry.name).contains(stage_);
  shard_rows(state.tensors, settings.zero_stage(), copies_.rank(), copies_.size());
  if (stage_ != shape_.stages - 1) state.model.language_head = nullptr;
}

Tensor Pipeline::accumulate(State& state, Hooks& hooks, const LossScale& scale) {
  Totals totals(state, stage_ == shape_.stages - 1);
  const std::vector<Batch> batches = split_evenly(state.batch, shape_.microbatches);
  std::map<std::pair<std::int64_t, std::int64_t>, InFlight> in_flight;
  std::vector<dist::Pending> sent;
  for (const PipelineTask& task : pipeline_order(shape_, stage_)) {
    const std::pair key(task.chunk, task.microbatch);
    if (task.is_forward) {
      const InFlight& flight = in_flight[key] =
          forward(state, hooks, task, batches[static_cast<std::size_t>(task.microbatch)]);
      if (flight.microbatch.summed_loss.defined()) totals.add(flight.microbatch.summed_loss);
    } else {
      sent.push_back(
          backward(state, hooks, task, std::move(in_flight.extract(key).mapped()), totals.weight() * scale()));
    }
  }
  for (const dist::Pending& wait : sent) wait();
  totals.start_summing();
  sum_tied_gradients(state);
  sum_gradients(state.tensors);
  return totals.finish(state);
}

Tensors Pipeline::run(const Model& model, std::int64_t chunk, const Tensors& inputs, const Context& context) const {
  Tensors outputs = model.run(*chunks_[static_cast<std::size_t>(chunk)], inputs, context);
  if (part_of(chunk) == last_part()) std::ranges::transform(outputs, outputs.begin(), widened);
  return outputs;
}

Pipeline::InFlight Pipeline::forward(State& state, Hooks& hooks, const PipelineTask& task, const Batch& batch) {
  const std::int64_t part = part_of(task.chunk);
  InFlight flight{.inputs = part == 0 ? batch.inputs : mailbox_.receive({true, part, task.microbatch})};
  Microbatch& own = state.microbatch = {.batch = batch, .index = task.microbatch};
  hooks.fire(Event::before_forward, state);
  own.outputs = run(state.model, task.chunk, part == 0 ? own.batch.inputs : flight.inputs,
                    state.model.context_for_loss(own.batch, Mode::train, microbatch_key(state)));
  hooks.fire(Event::after_forward, state);
  if (part == last_part()) {
    compute_loss(state, hooks);
  } else {
    flight.sent = mailbox_.send({true, part + 1, task.microbatch}, own.outputs);
  }
  flight.microbatch = std::exchange(own, {});
  return flight;
}

dist::Pending Pipeline::backward(State& state, Hooks& hooks, const PipelineTask& task, InFlight flight, double weight) {
  const std::int64_t part = part_of(task.chunk);
  const Microbatch& own = state.microbatch = std::move(flight.microbatch);
  const bool is_last = part == last_part();
  const Tensors ends = is_last ? Tensors{own.summed_loss} : own.outputs;
  const Tensors arrived = is_last ? Tensors{at::scalar_tensor(weight, own.summed_loss.options())}
                                  : mailbox_.receive({false, part, task.microbatch});
  flight.sent();
  std::vector<Tensor> outputs;
  std::vector<Tensor> gradients;
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (!arrived[i].defined() || !ends[i].requires_grad()) continue;
    outputs.push_back(ends[i]);
    gradients.push_back(arrived[i]);
  }
  hooks.fire(Event::before_backward, state);
  if (!outputs.empty()) dist::backward_from(outputs, gradients);
  hooks.fire(Event::after_backward, state);
  state.microbatch = {};
  if (part == 0) return [] {};
  for (Tensor& input : flight.inputs) input = Tensor(input.grad());
  return mailbox_.send({false, part - 1, task.microbatch}, flight.inputs);
}

/// Every stage that uses a parameter adds the same parts in the same order, so their copies stay equal. They take
/// turns to send, or each would wait on NCCL for the others to receive.
void Pipeline::sum_tied_gradients(const State& state) const {
  for (const StoreEntry& entry : state.tensors) {
    const std::set<std::int64_t>& stages = holders_.at(entry.name);
    if (stages.size() == 1 || !entry.tensor.requires_grad()) continue;
    const Tensor own = entry.tensor.grad().defined() ? entry.tensor.grad() : at::zeros_like(entry.tensor);
    std::vector<dist::Pending> sent;
    const Tensor sum = at::zeros_like(entry.tensor);
    for (const std::int64_t sender : stages) {
      for (const std::int64_t receiver : stages) {
        if (sender == stage_ && receiver != stage_) sent.push_back(link_.send({own}, receiver, 0));
      }
      sum.add_(sender == stage_ ? own : link_.receive(sender, 0)()[0]);
    }
    for (const dist::Pending& wait : sent) wait();
    entry.tensor.mutable_grad() = sum;
  }
}

Tensors Pipeline::infer(const State& state, const Batch& batch) const {
  for (std::int64_t chunk = 0; chunk < shape_.chunks; ++chunk) {
    const std::int64_t part = part_of(chunk);
    const Tensors inputs = part == 0 ? batch.inputs : link_.receive((part - 1) % shape_.stages, 0)();
    Tensors outputs = run(state.model, chunk, inputs, state.model.context_for_loss(batch, Mode::eval));
    if (part == last_part()) return outputs;
    link_.send(outputs, (part + 1) % shape_.stages, 0)();
  }
  return {};
}

}  // namespace trainctl
