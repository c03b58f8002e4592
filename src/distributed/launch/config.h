#pragma once

#include <memory>

namespace trainctl::dist {

/// The queries of `noether.core.distributed`. "Managed" means that srun started one process for each rank.
class DistributedConfig {
 public:
  virtual ~DistributedConfig() = default;

  /// False in a batch script's own shell, though SLURM gives that a rank too.
  virtual bool is_managed() const;
  virtual int get_managed_rank() const;
  virtual int get_num_nodes() const;
  virtual int get_managed_world_size() const;

  /// Whether this process is one of several that have joined a process group.
  virtual bool is_distributed() const;
  virtual int get_rank() const;
  virtual int get_world_size() const;
  virtual int get_local_rank() const;
  virtual bool is_rank0() const { return get_rank() == 0; }
  virtual bool is_local_rank0() const { return get_local_rank() == 0; }
  /// Whether this process prepares its node's data.
  virtual bool is_data_rank0() const { return is_local_rank0() || get_world_size() == 1; }
  virtual void barrier() const;
};

/// Replaces what the free functions ask.
void set_config(std::unique_ptr<DistributedConfig> replacement);
const DistributedConfig& config();

inline bool is_managed() { return config().is_managed(); }
inline int get_managed_rank() { return config().get_managed_rank(); }
inline int get_num_nodes() { return config().get_num_nodes(); }
inline int get_managed_world_size() { return config().get_managed_world_size(); }
inline bool is_distributed() { return config().is_distributed(); }
inline int get_rank() { return config().get_rank(); }
inline int get_world_size() { return config().get_world_size(); }
inline int get_local_rank() { return config().get_local_rank(); }
inline bool is_rank0() { return config().is_rank0(); }
inline bool is_local_rank0() { return config().is_local_rank0(); }
inline bool is_data_rank0() { return config().is_data_rank0(); }
inline void barrier() { config().barrier(); }

}  // namespace trainctl::dist
