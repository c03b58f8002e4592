#include "distributed/launch/placement.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/machine.h"
#include "distributed/launch/config.h"

namespace trainctl::dist {

namespace {

constexpr int highest_port = 65535;

[[noreturn]] void refuse(const auto&... message) { throw Error(ExitCode::bad_recipe, message...); }

template <class T>
T needed(const std::optional<T>& value, std::string_view name) {
  if (!value) {
    refuse(name, ": is not set, and the ranks need it for their rendezvous; set it to the same value for all");
  }
  return *value;
}

Placement checked(Placement place) {
  if (place.rank >= place.world_size) {
    refuse("rank ", place.rank, ": is not among ", counted(place.world_size, "rank"),
           "; correct the rank or the world size");
  }
  if (place.port > highest_port) refuse("master_port: ", place.port, " is too large; choose one up to ", highest_port);
  return place;
}

std::optional<int> flag_or(const std::optional<int>& flag, const char* variable) {
  return flag ? flag : count_variable(variable);
}

/// The guess holds only for nodes of one size that are filled one after another.
int node_rank_or_guess(const std::optional<int>& given, const Placement& place) {
  return given.value_or((place.rank - place.local_rank) / std::max(place.local_world_size, 1));
}

/// SLURM writes a count for each node, like `2(x3),1`.
int tasks_on_this_node() {
  int node = count_variable("SLURM_NODEID").value_or(0);
  const auto counts = text_variable("SLURM_STEP_TASKS_PER_NODE");
  for (const std::string& run : split(counts.value_or(text_variable("SLURM_TASKS_PER_NODE").value_or("")), ",")) {
    const std::size_t repeat = run.find("(x");
    node -= repeat == std::string::npos ? 1 : static_cast<int>(std::strtol(run.c_str() + repeat + 2, nullptr, 10));
    if (const auto tasks = static_cast<int>(std::strtol(run.c_str(), nullptr, 10)); node < 0 && tasks > 0) return tasks;
  }
  return (get_managed_world_size() + get_num_nodes() - 1) / get_num_nodes();
}

}  // namespace

std::optional<std::string> text_variable(const char* name) {
  const std::string value = variable_or(name);
  return value.empty() ? std::nullopt : std::optional(value);
}

std::optional<int> count_variable(const char* name) {
  const auto text = text_variable(name);
  if (!text) return std::nullopt;
  int count = -1;
  std::from_chars(text->data(), text->data() + text->size(), count);
  if (count < 0) refuse(name, ": ", in_quotes(*text), " is not a count; correct the variable, or unset it");
  return count;
}

std::string first_host(std::string_view node_list) {
  std::string host;
  for (std::size_t at = 0; at < node_list.size() && node_list[at] != ','; ++at) {
    if (node_list[at] != '[') {
      host += node_list[at];
      continue;
    }
    host += node_list.substr(at + 1, node_list.find_first_of(",-]", at) - at - 1);
    at = std::min(node_list.find(']', at), node_list.size());
  }
  return host;
}

std::optional<Placement> placement_from_launcher() {
  if (!text_variable("RANK") || !text_variable("WORLD_SIZE")) return std::nullopt;
  Placement place{.rank = count_variable("RANK").value_or(0),
                  .world_size = count_variable("WORLD_SIZE").value_or(1),
                  .local_rank = count_variable("LOCAL_RANK").value_or(0)};
  if (place.world_size == 1) return checked(place);
  place.address = needed(text_variable("MASTER_ADDR"), "MASTER_ADDR");
  place.port = needed(count_variable("MASTER_PORT"), "MASTER_PORT");
  const bool is_loopback = place.address == "localhost" || place.address == "127.0.0.1";
  place.local_world_size = std::max(count_variable("LOCAL_WORLD_SIZE").value_or(is_loopback ? place.world_size : 1), 1);
  place.node_rank = node_rank_or_guess(flag_or(count_variable("GROUP_RANK"), "NODE_RANK"), place);
  place.is_under_agent = text_variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return checked(place);
}

Placement placement_from_slurm() {
  Placement place{.rank = get_managed_rank(),
                  .world_size = get_managed_world_size(),
                  .local_rank = count_variable("SLURM_LOCALID").value_or(0),
                  .local_world_size = tasks_on_this_node()};
  if (place.world_size == 1) return checked(place);
  place.node_rank = node_rank_or_guess(count_variable("SLURM_NODEID"), place);
  if (const auto address = text_variable("MASTER_ADDR")) {
    place.address = *address;
  } else if (!place.is_one_node()) {
    const auto of_step = text_variable("SLURM_STEP_NODELIST");
    place.address = first_host(needed(of_step ? of_step : text_variable("SLURM_JOB_NODELIST"), "MASTER_ADDR"));
  }
  // Steps of one job may run side by side.
  const auto derived_port = [] {
    const std::int64_t job = needed(count_variable("SLURM_JOB_ID"), "MASTER_PORT");
    return 15'000 + static_cast<int>((job + (97LL * count_variable("SLURM_STEP_ID").value_or(0))) % 10'000);
  };
  const auto port = count_variable("MASTER_PORT");
  place.port = port ? *port : derived_port();
  place.has_own_cores = std::ssize(allowed_processors()) <= count_variable("SLURM_CPUS_PER_TASK").value_or(0);
  return checked(place);
}

Placement placement_from_flags(const LaunchFlags& flags) {
  Placement place{.local_world_size = std::max(flag_or(flags.nproc, "LOCAL_WORLD_SIZE").value_or(1), 1),
                  .is_supervised = true};
  const int local = place.local_world_size;
  place.world_size = flag_or(flags.world_size, "WORLD_SIZE").value_or(local);
  if (place.world_size < local) {
    refuse("--world_size: ", place.world_size, " is less than -n ", local, "; count the ranks of all nodes");
  }
  const std::optional<int> base = flag_or(flags.base_rank, "BASE_RANK");
  const std::optional<int> node = flag_or(flags.node_rank, "NODE_RANK");
  const auto address = flags.master_addr ? flags.master_addr : text_variable("MASTER_ADDR");
  const auto port = flag_or(flags.master_port, "MASTER_PORT");
  if (place.is_one_node()) {
    if (base > 0 || node > 0) {
      refuse(base > 0 ? "--base_rank" : "--node_rank",
             ": must be 0 on one node; set --world_size to the ranks of all nodes");
    }
    place.port = flags.master_port.value_or(0);
    return checked(place);
  }
  if (!base && !node) refuse("--node_rank: is missing; give each node its number, or its first rank with --base_rank");
  if (!base && node > 0 && place.world_size % local != 0) {
    refuse("--base_rank: is missing, and the nodes differ in size; give this node's first rank");
  }
  const std::int64_t first = base ? *base : std::int64_t{node.value_or(0)} * local;
  if (first + local > place.world_size) {
    refuse("--world_size: ", place.world_size, " has no room for ranks ", first, " to ", first + local - 1,
           "; raise it, or correct this node's rank");
  }
  place.rank = static_cast<int>(first);
  place.address = needed(address, "--master_addr");
  place.port = needed(port, "--master_port");
  place.node_rank = node_rank_or_guess(node, place);
  return checked(place);
}

}  // namespace trainctl::dist
