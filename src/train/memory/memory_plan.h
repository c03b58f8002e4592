#pragma once

#include "train/assembly/assemble.h"

namespace trainctl {

/// The bytes that one rank will take.
struct MemoryPlan {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;  ///< With the averages and copies that algorithms keep.
  double activations = 0;
  double evaluation = 0;
  double gathered = 0;  ///< Whole blocks and their gradients, while ZeRO exchanges them.
  double checkpoint = 0;
  double program = 0;

  /// Under `grad_accum: auto` on the CPU, the fewest microbatches that fit.
  std::int64_t microbatches = 1;
  /// Whether a save copies the state, so that training goes on while it is written.
  bool copies_state = true;
  /// Whether gradients exist already while a forward pass runs. Otherwise they take the memory that it lets go of.
  bool keeps_gradients = false;
  bool is_on_gpu = false;

  /// By name. Those that take nothing are left out.
  std::vector<std::pair<std::string, double>> parts() const;
  double peak() const;
};

Ranks ranks_of_this_run();

/// For a run whose tensors have their sources, and are not filled yet. With `planned`, it is for that many ranks,
/// though the run was assembled for one.
MemoryPlan plan_memory(const Assembly& run, const Recipe& recipe, std::optional<Ranks> planned = std::nullopt);

/// Throws if this machine's ranks cannot fit, and names the keys that would help. Without `planned` it is a collective.
void require_room(const MemoryPlan& plan, const Assembly& run, const Recipe& recipe,
                  std::optional<Ranks> planned = std::nullopt);

/// Has `grad_accum: auto` start from the plan's microbatches.
void split_as_planned(const MemoryPlan& plan, State& state);

/// Throws if a model that is only used cannot fit.
void require_room_for_weights(const TensorStore& tensors);

/// Such as `1.25 GB`.
std::string memory_text(double bytes);

}  // namespace trainctl
