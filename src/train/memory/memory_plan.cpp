#include "train/memory/memory_plan.h"

#include "base/log.h"
#include "base/machine.h"
#include "checkpoint/tensor_state.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/session.h"
#include "kernels/cpu/threads.h"
#include "nn/passes/fill.h"
#include "parallel/gathered_weights.h"
#include "parallel/replicated.h"

namespace trainctl {

namespace {

/// Beyond this, a save writes from the run's own tensors.
constexpr double largest_copy = 1e9;

double share_of(const RowShard& shard) {
  return shard.is_part() ? static_cast<double>(shard.rows()) / static_cast<double>(shard.total_rows) : 1;
}

double whole_bytes(const StoreEntry& entry) {
  const auto elements = static_cast<double>(c10::multiply_integers(packed_shape(entry)));
  return elements * static_cast<double>(c10::elementSize(held_type(entry)));
}

/// For each parameter, what the optimizer and the algorithms keep of all its rows.
struct KeptBytes {
  std::map<std::string, double> by_optimizer;
  std::map<std::string, double> by_algorithms;

  explicit KeptBytes(const Assembly& run) {
    const std::map<std::string, TensorPlacement> placements = placements_of(run.state.tensors);
    for (const auto& [key, tensor] : run.state.optimizer->state()) {
      const std::string name = parameter_of(key);
      by_optimizer[name] += static_cast<double>(tensor.nbytes()) / share_of(placements.at(name).shard);
    }
    for (const auto& [algorithm, tensors] : run.hooks.tensors()) {
      for (const auto& [name, tensor] : tensors) {
        by_algorithms[name] += static_cast<double>(tensor.nbytes()) / share_of(placements.at(name).held_rows());
      }
    }
  }
};

/// At stage 3: a unit and the next, the gradients of the unit and of the one before, and the parts that arrive for
/// those. At stage 2 only gradients, a matrix at a time.
double exchanged_bytes(const Model& model, const TensorStore& tensors, std::int64_t stage, std::int64_t ranks) {
  std::map<const void*, const StoreEntry*> entries;
  for (const StoreEntry& entry : tensors) entries[entry.tensor.unsafeGetTensorImpl()] = &entry;
  double most = 0;
  double before = 0;
  for (LayerPtr* unit : unit_layers(*model.root)) {
    double weights = 0;
    double gradients = 0;
    for (const Tensor& tensor : tensors_of(gather_tensors(**unit))) {
      const StoreEntry& entry = *entries.at(tensor.unsafeGetTensorImpl());
      if (entry.placement.is_sliced) weights += whole_bytes(entry);
      if (!entry.placement.shard.is_part() || !tensor.requires_grad()) continue;
      gradients = stage == 3 ? gradients + whole_bytes(entry) : std::max(gradients, whole_bytes(entry));
    }
    if (weights + gradients == 0) continue;
    const double own = weights + ((2 - (1 / static_cast<double>(ranks))) * gradients);
    most = std::max(most, own + (std::exchange(before, own) / 2));
  }
  return most;
}

void add_entries(MemoryPlan& plan, const TensorStore& tensors, KeptBytes kept, std::int64_t stage) {
  for (const StoreEntry& entry : tensors) {
    const TensorPlacement& place = entry.placement;
    if (!place.is_held) continue;
    const double held = share_of(place.held_rows());
    const double weights = whole_bytes(entry) * held;
    const double state =
        (kept.by_optimizer[entry.name] * share_of(place.shard)) + (kept.by_algorithms[entry.name] * held);
    plan.weights += weights;
    plan.optimizer += state;
    if (entry.tensor.requires_grad()) plan.gradients += whole_bytes(entry) * (stage >= 2 ? share_of(place.shard) : 1);
    plan.checkpoint += (place.is_frozen ? 0 : weights) + state;
  }
}

std::vector<std::string> remedies(const MemoryPlan& plan, const Assembly& run, const Recipe& recipe, Ranks ranks) {
  const auto counts = [&](double bytes) { return bytes > 0.15 * plan.peak(); };
  double frozen = 0;
  bool recomputes = false;
  for (const StoreEntry& entry : run.state.tensors) {
    if (entry.placement.is_frozen) frozen += whole_bytes(entry) * share_of(entry.placement.held_rows());
  }
  for (const Setting& setting : recipe.settings()) {
    recomputes = recomputes || (setting.path.ends_with(".gradient_checkpointing") && setting.text() == "true");
  }
  std::vector<std::string> keys;
  const bool is_exported = run.state.model.root && run.state.model.root->names_all_tensors();
  if (counts(plan.gradients + plan.optimizer) && !recipe->lora && recipe->model->brings_weights()) {
    keys.emplace_back(is_exported ? "lora" : "lora with frozen_dtype=nf4");
  }
  if (counts(frozen) && recipe->precision.frozen_dtype != FrozenDtype::nf4 && !is_exported) {
    keys.emplace_back(recipe->precision.frozen_dtype == FrozenDtype::int8 ? "frozen_dtype=nf4"
                                                                          : "frozen_dtype=int8 or nf4");
  }
  if (counts(plan.activations)) {
    if (run.state.model.transformers && !recomputes) keys.emplace_back("gradient_checkpointing=true");
    if (run.activations && run.activations->samples > plan.microbatches) keys.emplace_back("a higher grad_accum");
  }
  if (counts(plan.evaluation)) keys.emplace_back("a lower eval_batch_size");
  if (counts(plan.weights + plan.gradients + plan.optimizer)) {
    const bool shards_all = recipe->parallel.zero_stage() == 3 && ranks.in_all > 1;
    const char* machines = ranks.on_this_machine > 1 ? "" : " on several machines";
    keys.push_back(shards_all ? "more machines"
                              : cat("deepspeed.zero_optimization.stage=", is_exported ? 2 : 3, machines));
  }
  keys.emplace_back("a smaller model");
  return keys;
}

/// What the ranks of this machine take together.
double of_this_machine(double own) {
  const dist::Placement& place = dist::placement();
  if (place.world_size == 1) return own;
  const std::vector<std::string> all = dist::all_gather_bytes(cat(own));
  double sum = 0;
  const int first = std::max(place.rank - place.local_rank, 0);
  for (int rank = first; rank < std::min(first + place.local_world_size, place.world_size); ++rank) {
    sum += std::strtod(all[static_cast<std::size_t>(rank)].c_str(), nullptr);
  }
  return sum;
}

}  // namespace

Ranks ranks_of_this_run() { return {dist::placement().world_size, dist::placement().local_world_size}; }

std::string memory_text(double bytes) {
  return bytes < 1e9 ? significant(bytes / 1e6, 3) + " MB" : fixed(bytes / 1e9, bytes < 1e10 ? 2 : 1) + " GB";
}

std::vector<std::pair<std::string, double>> MemoryPlan::parts() const {
  std::vector<std::pair<std::string, double>> all = {
      {"weights", weights},       {"gradients", gradients}, {"optimizer", optimizer},   {"activations", activations},
      {"evaluation", evaluation}, {"gathered", gathered},   {"checkpoint", checkpoint}, {"program", program}};
  std::erase_if(all, [](const auto& part) { return part.second <= 0; });
  return all;
}

double MemoryPlan::peak() const {
  const double of_step = keeps_gradients ? gradients + activations : std::max(gradients, activations);
  return weights + optimizer + std::max(of_step, gradients + evaluation) + gathered +
         (is_on_gpu ? 0 : checkpoint + program);
}

MemoryPlan plan_memory(const Assembly& run, const Recipe& recipe, std::optional<Ranks> planned) {
  const Ranks ranks = planned.value_or(ranks_of_this_run());
  const ParallelSettings& parallel = recipe->parallel;
  const std::int64_t stages = parallel.stages(ranks.in_all);
  const std::int64_t copies = std::max<std::int64_t>(ranks.in_all / stages, 1);
  const std::int64_t stage = copies > 1 ? parallel.zero_stage() : 0;
  TensorStore tensors = run.state.tensors;
  if (planned) shard_rows(tensors, stage, copies - 1, copies);

  const ActivationBytes measured = run.activations.value_or(ActivationBytes());
  MemoryPlan plan{.activations = measured.training,
                  .evaluation = measured.evaluation,
                  .keeps_gradients = parallel.microbatches(recipe->grad_accum.count) > 1 || (copies > 1 && stage < 2),
                  .is_on_gpu = recipe->device->is_gpu()};
  add_entries(plan, tensors, KeptBytes(run), stage);
  if (planned) {
    for (double* part : {&plan.weights, &plan.gradients, &plan.optimizer, &plan.checkpoint}) {
      *part /= static_cast<double>(stages);
    }
  }
  if (stage >= 2) plan.gathered = exchanged_bytes(run.state.model, tensors, stage, copies);
  // An exported model is in memory already.
  double filled = 0;
  for (const StoreEntry& entry : tensors) {
    filled += is_declared(entry.tensor) ? 0 : static_cast<double>(entry.tensor.nbytes());
  }
  kernels::return_freed_memory();
  plan.program = std::max(process_memory().resident - filled, 0.0);

  const double room = static_cast<double>(memory_size()) / static_cast<double>(ranks.on_this_machine);
  // Linux ends a process that runs out of memory, so `auto` would never get to try again.
  const bool may_split = recipe->grad_accum.is_automatic && !plan.is_on_gpu;
  while (may_split && plan.peak() - plan.checkpoint > 0.8 * room && plan.activations > 0.1 * room &&
         4 * plan.microbatches <= measured.samples) {
    plan.microbatches *= 2;
    plan.activations /= 2;
    plan.keeps_gradients = true;
  }
  plan.copies_state = plan.checkpoint <= largest_copy && (plan.is_on_gpu || plan.peak() <= 0.8 * room);
  if (!plan.copies_state || !recipe->save.folder) plan.checkpoint = 0;
  return plan;
}

void require_room(const MemoryPlan& plan, const Assembly& run, const Recipe& recipe, std::optional<Ranks> planned) {
  const Ranks ranks = planned.value_or(ranks_of_this_run());
  // A GPU that runs out says so itself, where Linux would end the process without a word.
  const double own = plan.is_on_gpu ? plan.program : plan.peak();
  const double needed = planned ? own * static_cast<double>(ranks.on_this_machine) : of_this_machine(own);
  if (needed <= static_cast<double>(memory_size())) return;
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : plan.parts()) {
    if (bytes > 0.02 * own) parts.push_back(cat(name, ' ', memory_text(bytes)));
  }
  const bool has_ranks = ranks.on_this_machine > 1;
  throw Error(ExitCode::environment, "the run needs ", run.activations ? "about " : "at least ", memory_text(needed),
              " of memory", has_ranks ? cat(" for ", ranks.on_this_machine, " ranks") : "",
              ", and this machine allows ", memory_text(static_cast<double>(memory_size())), " (",
              has_ranks ? "for each: " : "", join(parts, ", "), "); try ",
              join(remedies(plan, run, recipe, ranks), ", or "));
}

void split_as_planned(const MemoryPlan& plan, State& state) {
  if (!state.automatic_microbatches) return;
  // Machines may differ, and ranks must not.
  std::int64_t& count = *state.automatic_microbatches;
  const std::int64_t before = count;
  for (const std::string& planned : dist::all_gather_bytes(cat(plan.microbatches))) {
    count = std::max<std::int64_t>(count, std::stoll(planned));
  }
  if (count > before) log::info("grad_accum starts at ", count, ", so that the run fits in memory");
}

void require_room_for_weights(const TensorStore& tensors) {
  double bytes = 0;
  for (const StoreEntry& entry : tensors) bytes += whole_bytes(entry);
  require_memory(bytes, "the model", "use a larger machine, or for eval, frozen_dtype=int8 or nf4");
}

}  // namespace trainctl
