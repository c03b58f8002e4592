#include "sweep/launcher.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <map>
#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "base/program.h"
#include "base/signals.h"
#include "config/arguments.h"
#include "sweep/gpu_pool.h"
#include "train/run/run_folder.h"

namespace trainctl {
namespace {

struct Child {
  std::size_t position;
  std::int64_t log_start;
  std::optional<std::string> gpus;
};

fs::path log_of(const Launch& launch) { return launch.folder / "console.log"; }

pid_t start(const Launch& launch, const std::optional<std::string>& gpus, std::vector<std::string> environment) {
  std::vector<std::string> words = launch.arguments;
  words.insert(words.begin(), fs::read_symlink("/proc/self/exe"));
  if (gpus) words.push_back("--devices=" + *gpus);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(environment);
  const fs::path log = log_of(launch);
  const pid_t parent = ::getpid();

  const pid_t child = ::fork();
  if (child < 0) throw std::system_error(errno, std::generic_category());
  if (child > 0) return child;
  (void)std::signal(SIGTERM, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  const int output = ::open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  // By this name the same binary runs even if its file has been replaced since the sweep began.
  if (::getppid() == parent && ::dup2(output, STDOUT_FILENO) >= 0 && ::dup2(output, STDERR_FILENO) >= 0) {
    ::execve("/proc/self/exe", argv.data(), envp.data());
  }
  ::_exit(static_cast<int>(ExitCode::environment));
}

std::string last_line(const fs::path& path, std::int64_t start) {
  std::ifstream file(path);
  file.seekg(start);
  std::string last;
  for (std::string line; std::getline(file, line);) last = line;
  return last;
}

/// Nothing if no launch wants a GPU, or there is none. A run that needs one then says so itself.
std::optional<GpuPool> gpus_for(const std::vector<Launch>& launches, const Sharing& sharing) {
  if (std::ranges::none_of(launches, &Launch::may_use_gpu)) return std::nullopt;
  GpuPool pool(sharing.devices, sharing.ranks_per_run);
  if (pool.capacity() == 0) return std::nullopt;
  if (pool.capacity() < std::min(sharing.at_once, std::ssize(launches))) {
    log::info("-j: the GPUs suffice for ", counted(pool.capacity(), "run"),
              " at a time; for runs to share a GPU, name it more than once, as in --devices 0,0");
  }
  return pool;
}

}  // namespace

void launch_all(const std::vector<Launch>& launches, const Sharing& sharing,
                const std::function<void(const ChildExit&)>& ended) {
  std::optional<GpuPool> gpus = gpus_for(launches, sharing);
  std::int64_t at_once = sharing.at_once;
  if (gpus && std::ranges::all_of(launches, &Launch::may_use_gpu)) at_once = std::min(at_once, gpus->capacity());
  const auto takes_gpus = [&](const Launch& launch) { return gpus && launch.may_use_gpu; };

  std::vector<std::string> environment = process_environment();
  // Not a key of the recipe, so that a sweep can be run again with another -j.
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    const std::int64_t threads = usable_cores() / at_once / sharing.ranks_per_run;
    environment.push_back(cat("OMP_NUM_THREADS=", std::max<std::int64_t>(threads, 1)));
  }

  std::map<pid_t, Child> running;
  std::size_t next = 0;
  bool is_stopping = false;
  std::size_t announced_wait = launches.size();
  while (!running.empty() || (next < launches.size() && !is_stopping)) {
    if (!stop_signal().empty() && !std::exchange(is_stopping, true)) {
      for (const auto& child : running) ::kill(child.first, SIGTERM);
    }
    const bool has_room =
        next < launches.size() && std::ssize(running) < at_once && (!takes_gpus(launches[next]) || gpus->has_free());
    if (!is_stopping && has_room) {
      const Launch& launch = launches[next];
      // The runs of a sweep that was just killed may still be saving.
      if (!RunFolder::is_live(launch.folder)) {
        make_folder(launch.folder);
        const std::int64_t log_start = File::to_append(log_of(launch)).size();
        const auto own_gpus = takes_gpus(launch) ? std::optional(gpus->take()) : std::nullopt;
        running[start(launch, own_gpus, environment)] = {next++, log_start, own_gpus};
        continue;
      }
      if (std::exchange(announced_wait, next) != next) {
        log::info(launch.folder, ": waiting for the live run in this folder");
      }
    }
    int status = 0;
    if (const auto child = running.extract(::waitpid(-1, &status, WNOHANG))) {
      const auto& [position, log_start, own_gpus] = child.mapped();
      if (own_gpus) gpus->give_back(*own_gpus);
      const ExitCode code = WIFEXITED(status) ? static_cast<ExitCode>(WEXITSTATUS(status)) : ExitCode::environment;
      ended({position, code, last_line(log_of(launches[position]), log_start)});
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

}  // namespace trainctl
