#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trainctl::dist {

/// A process's place among the ranks of a run, and where their rendezvous is.
struct Placement {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_world_size = 1;
  int node_rank = 0;
  std::string address = "127.0.0.1";
  int port = 0;
  int listener = -1;            ///< A socket that already listens on the port, for rank 0.
  bool is_under_agent = false;  ///< Whether torchrun's agent serves the rendezvous store.
  bool has_own_cores = false;   ///< Whether the cores that it may use are its alone.
  bool is_supervised = false;   ///< Whether trainctl's own launcher started it.
  bool has_own_output = false;

  bool is_one_node() const { return local_world_size == world_size; }
};

/// From the variables that torchrun and Composer's launcher set. Nothing without RANK and WORLD_SIZE.
std::optional<Placement> placement_from_launcher();
/// From the variables that srun sets.
Placement placement_from_slurm();

/// Composer's launcher flags. Each falls back on its variable.
struct LaunchFlags {
  std::optional<int> nproc;
  std::optional<int> world_size;
  std::optional<int> base_rank;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  /// Patterns of new files, for local ranks above 0.
  std::string stdout_files;
  std::string stderr_files;
};

/// The place of this node's first rank.
Placement placement_from_flags(const LaunchFlags& flags);

/// The first host of one of SLURM's lists, such as `gpu[07-09,12],login1`.
std::string first_host(std::string_view node_list);

/// Nothing if it is not set, or is empty.
std::optional<std::string> text_variable(const char* name);
/// The number that it starts with. Throws if there is none.
std::optional<int> count_variable(const char* name);

}  // namespace trainctl::dist
