#include "distributed/launch/config.h"

#include "base/error.h"
#include "distributed/comm/group.h"
#include "distributed/launch/session.h"

namespace trainctl::dist {

namespace {

std::unique_ptr<DistributedConfig>& current() {
  static auto instance = std::make_unique<DistributedConfig>();
  return instance;
}

}  // namespace

void set_config(std::unique_ptr<DistributedConfig> replacement) { current() = std::move(replacement); }

const DistributedConfig& config() { return *current(); }

bool DistributedConfig::is_managed() const {
  constexpr std::size_t digits_of_special_steps = 10;  // Such as salloc's interactive one.
  if (!text_variable("SLURM_PROCID")) return false;
  const auto step = text_variable("SLURM_STEP_ID");
  return step ? step->size() < digits_of_special_steps && !step->starts_with('-')
              : text_variable("ENVIRONMENT") != "BATCH";
}

int DistributedConfig::get_managed_rank() const {
  if (const auto rank = count_variable("SLURM_PROCID")) return *rank;
  throw Error(ExitCode::bad_recipe, "SLURM_PROCID: is not set; start the program with srun");
}

int DistributedConfig::get_num_nodes() const {
  return std::max(count_variable("SLURM_STEP_NUM_NODES").value_or(count_variable("SLURM_JOB_NUM_NODES").value_or(1)),
                  1);
}

int DistributedConfig::get_managed_world_size() const {
  for (const char* name : {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}) {
    if (const auto tasks = count_variable(name)) return *tasks;
  }
  return get_num_nodes() * count_variable("SLURM_NTASKS_PER_NODE").value_or(1);
}

bool DistributedConfig::is_distributed() const { return placement().world_size > 1; }

int DistributedConfig::get_rank() const { return placement().rank; }

int DistributedConfig::get_world_size() const { return placement().world_size; }

int DistributedConfig::get_local_rank() const {
  return is_distributed() ? placement().local_rank : count_variable("SLURM_LOCALID").value_or(0);
}

void DistributedConfig::barrier() const { world().barrier(); }

}  // namespace trainctl::dist
