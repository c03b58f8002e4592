#include "distributed/launch/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/files.h"
#include "base/log.h"
#include "base/name_template.h"
#include "base/signals.h"
#include "distributed/launch/config.h"
#include "distributed/launch/devices.h"
#include "distributed/launch/sockets.h"
#include "distributed/launch/supervisor.h"

namespace trainctl::dist {

namespace {

ExitCode run_rank(const Main& main, const Placement& place, const LaunchOptions& options) {
  const std::string device = accelerator_to_device(options.accelerator);
  if (place.world_size == 1) return main(device);
  std::optional<Session> session;
  std::optional<Error> failure;
  try {
    if (place.rank > 0 && !place.has_own_output) log::set_level(log::Level::critical);
    release_stop_signals();
    session.emplace(place, options);
    catch_stop_signals();
    return main(device);
  } catch (const Error& error) {
    failure = first_failure(error);
  } catch (const std::exception& error) {
    log::debug(error.what());
    failure = first_failure(Error(ExitCode::bug, "an internal check failed; this is a bug in trainctl"));
  }
  options.report(*failure);
  return failure->code();
}

void take_gpu(const LaunchOptions& options, int position) {
  if (options.accelerator == "gpu") keep_one_gpu_visible(position);
  check_single_device_visible(options.accelerator);
}

ExitCode run_placed(const Main& main, const Placement& place, const LaunchOptions& options) {
  const LaunchFlags& flags = options.flags;
  if (options.devices || flags.nproc > 1 || flags.world_size || flags.base_rank || flags.node_rank ||
      flags.master_addr || flags.master_port || !flags.stdout_files.empty() || !flags.stderr_files.empty()) {
    throw Error(ExitCode::bad_recipe, "-n, --devices and the other launch options: srun or torchrun has placed ",
                counted(place.world_size, "rank"), " already; remove them");
  }
  // A scheduler that gives each task one GPU has done this already. torchrun's LOCAL_RANK counts among those that it
  // shows.
  const bool has_own_gpu =
      !place.is_under_agent && text_variable("CUDA_VISIBLE_DEVICES").value_or(",").find(',') == std::string::npos;
  take_gpu(options, has_own_gpu ? 0 : place.local_rank);
  return run_rank(main, place, options);
}

/// The file for each local rank above 0. They are made here, so that a clash shows before anything starts.
std::vector<fs::path> output_files(std::string_view flag, const std::string& pattern, const Placement& first) {
  std::vector<fs::path> files;
  for (std::int64_t local = 1; !pattern.empty() && local < first.local_world_size; ++local) {
    try {
      files.emplace_back(NameTemplate(pattern).fill({{"rank", first.rank + local},
                                                     {"local_rank", local},
                                                     {"node_rank", std::int64_t{first.node_rank}},
                                                     {"world_size", std::int64_t{first.world_size}},
                                                     {"local_world_size", std::int64_t{first.local_world_size}}}));
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_recipe, flag, ": ", error.what());
    }
    if (path_exists(files.back()) || std::ranges::count(files, files.back()) > 1) {
      throw Error(ExitCode::bad_recipe, flag, ": ", files.back(), " is taken; name new files, with {rank} in the name");
    }
  }
  return files;
}

void redirect(int stream, const std::vector<fs::path>& files, int local_rank) {
  if (local_rank == 0 || files.empty()) return;
  const int file = ::open(files[static_cast<std::size_t>(local_rank - 1)].c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file >= 0) ::dup2(file, stream);
}

}  // namespace

ExitCode run(const Main& main, const LaunchOptions& options) {
  if (const auto place = placement_from_launcher(); place && place->world_size > 1) {
    return run_placed(main, *place, options);
  }
  // One task on each node may start that node's ranks.
  const bool spans_nodes = options.flags.nproc && options.flags.world_size;
  return is_managed() && get_managed_world_size() > 1 && !spans_nodes ? run_managed(main, options)
                                                                      : run_unmanaged(main, options);
}

ExitCode run_managed(const Main& main, const LaunchOptions& options) {
  return run_placed(main, placement_from_slurm(), options);
}

ExitCode run_unmanaged(const Main& main, const LaunchOptions& options) {
  LaunchFlags flags = options.flags;
  std::vector<std::string> ids = parse_devices(options.accelerator, options.devices);
  if (options.devices && flags.nproc && flags.nproc != std::ssize(ids)) {
    throw Error(ExitCode::bad_recipe, "--devices: names ", ids.size(), ", but -n is ", flags.nproc.value_or(0),
                "; leave one of them out");
  }
  if (options.devices || (!flags.nproc && options.takes_all_devices && ids.size() > 1)) {
    flags.nproc = static_cast<int>(ids.size());
  }
  Placement first = placement_from_flags(flags);
  if (options.accelerator == "gpu" && std::ssize(ids) < first.local_world_size) {
    throw Error(ExitCode::environment, "-n: ", first.local_world_size, " ranks need a GPU each, but there ",
                ids.size() == 1 ? "is " : "are ", ids.size(), "; lower it, or add --device cpu");
  }
  while (std::ssize(ids) < first.local_world_size) ids.push_back(cat(ids.size()));
  if (first.world_size == 1) {
    take_gpu(options, std::stoi(ids[0]));
    log_device_info(options.accelerator, ids);
    return run_rank(main, first, options);
  }

  const std::vector<fs::path> out_files = output_files("--stdout", flags.stdout_files, first);
  const std::vector<fs::path> error_files = output_files("--stderr", flags.stderr_files, first);
  for (const auto* files : {&out_files, &error_files}) {
    for (const fs::path& file : *files) write_file(file, "");
  }
  if (first.is_one_node()) {
    const Listener listener = listen_on_loopback(first.port);
    first.listener = listener.socket;
    first.port = listener.port;
  }
  const auto rank = [&, place = first](int local_rank) mutable {
    place.local_rank = local_rank;
    place.rank += local_rank;
    place.has_own_output = local_rank > 0 && !error_files.empty();
    redirect(STDOUT_FILENO, out_files, local_rank);
    redirect(STDERR_FILENO, error_files, local_rank);
    if (local_rank > 0 && place.listener >= 0) ::close(place.listener);
    if (options.accelerator == "gpu") keep_one_gpu_visible(std::stoi(ids[static_cast<std::size_t>(local_rank)]));
    return run_rank(main, place, options);
  };
  return supervise(first.local_world_size, first.rank, rank, options.report);
}

bool shows_failures() {
  const Placement& place = placement();
  return place.local_rank == 0 || place.has_own_output || !place.is_supervised;
}

}  // namespace trainctl::dist
