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
#include "train/run_folder.h"

namespace trainctl {
namespace {

struct Child {
  std::size_t position;
  std::int64_t log_start;
};

fs::path log_of(const Launch& launch) { return launch.folder / "console.log"; }

pid_t start(const Launch& launch, std::vector<std::string> environment) {
  std::vector<std::string> words = launch.arguments;
  words.insert(words.begin(), fs::read_symlink("/proc/self/exe"));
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
  ::_exit(static_cast<int>(ExitCode::surroundings));
}

std::string last_line(const fs::path& path, std::int64_t start) {
  std::ifstream file(path);
  file.seekg(start);
  std::string last;
  for (std::string line; std::getline(file, line);) last = line;
  return last;
}

}  // namespace

void launch_all(const std::vector<Launch>& launches, std::int64_t at_once,
                const std::function<void(const Ending&)>& ended) {
  std::vector<std::string> environment = process_environment();
  // Not a key of the recipe, so that a sweep can be run again with another -j.
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    environment.push_back(cat("OMP_NUM_THREADS=", std::max<std::int64_t>(usable_cores() / at_once, 1)));
  }

  std::map<pid_t, Child> running;
  std::size_t next = 0;
  bool is_stopping = false;
  std::size_t announced_wait = launches.size();
  while (!running.empty() || (next < launches.size() && !is_stopping)) {
    if (!stop_signal().empty() && !std::exchange(is_stopping, true)) {
      for (const auto& child : running) ::kill(child.first, SIGTERM);
    }
    if (!is_stopping && next < launches.size() && std::ssize(running) < at_once) {
      const Launch& launch = launches[next];
      // The runs of a sweep that was just killed may still be saving.
      if (!RunFolder::is_live(launch.folder)) {
        make_folder(launch.folder);
        const std::int64_t log_start = File::to_append(log_of(launch)).size();
        running[start(launch, environment)] = {next++, log_start};
        continue;
      }
      if (std::exchange(announced_wait, next) != next) {
        log::info(launch.folder, ": waiting for the live run in this folder");
      }
    }
    int status = 0;
    if (const auto child = running.extract(::waitpid(-1, &status, WNOHANG))) {
      const auto [position, log_start] = child.mapped();
      const ExitCode code = WIFEXITED(status) ? static_cast<ExitCode>(WEXITSTATUS(status)) : ExitCode::surroundings;
      ended({position, code, last_line(log_of(launches[position]), log_start)});
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

}  // namespace trainctl
