#include "base/program.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/activity.h"
#include "base/files.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "base/terminal.h"
#include "base/text.h"

namespace trainctl {
namespace {

/// Unlike a pipe, it never makes either side wait for the other.
struct MemoryFile {
  MemoryFile() {
    if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  }
  MemoryFile(MemoryFile&&) = delete;
  ~MemoryFile() { ::close(descriptor); }

  int descriptor = ::memfd_create("trainctl", MFD_CLOEXEC);
};

/// Returns an error number, or 0.
int spawn(pid_t& child, std::vector<std::string>& words, int input, int output) {
  posix_spawn_file_actions_t streams;
  ::posix_spawn_file_actions_init(&streams);
  ::posix_spawn_file_actions_adddup2(&streams, input, STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::posix_spawn_file_actions_adddup2(&streams, output, stream);

  // glibc has this from 2.34 on. It is looked up by name, because a wheel is built against 2.28.
  if (void* close_from = ::dlsym(RTLD_DEFAULT, "posix_spawn_file_actions_addclosefrom_np")) {
    reinterpret_cast<int (*)(posix_spawn_file_actions_t*, int)>(close_from)(&streams, STDERR_FILENO + 1);
  }

  // It gets a process group of its own, and back the signals that trainctl ignores.
  sigset_t ignored;
  sigemptyset(&ignored);
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaddset(&ignored, signal);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &ignored);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

  const int error =
      ::posix_spawnp(&child, words.at(0).c_str(), &streams, &attributes, pointers_to(words).data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&streams);
  return error;
}

std::string wait_for(pid_t child, double timeout) {
  const bool was_stopping = !stop_signal().empty();
  const Stopwatch running;
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    const bool is_late = running.seconds() > timeout;
    if (is_late || (!was_stopping && !stop_signal().empty())) {
      ::kill(-child, SIGKILL);
      ::waitpid(child, &status, 0);
      return is_late ? cat("was killed after its timeout of ", timeout, " s") : cat("was killed at ", stop_signal());
    }
    note_activity();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (WIFSIGNALED(status)) return cat("was ended by signal ", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : cat("exited with ", WEXITSTATUS(status));
}

void show_output(const MemoryFile& output) {
  constexpr off_t most = 1 << 16;
  const off_t size = ::lseek(output.descriptor, 0, SEEK_END);
  std::string text(static_cast<std::size_t>(std::clamp<off_t>(size, 0, most)), '\0');
  if (::pread(output.descriptor, text.data(), text.size(), size - std::ssize(text)) <= 0) return;
  if (size > most) {
    print_line(Stream::err, cat("(", with_commas(size - most), " bytes of the program's output are left out)"));
  }
  if (text.ends_with('\n')) text.pop_back();
  print_line(Stream::err, text);
}

}  // namespace

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

void require_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& folder : split(is_path ? "" : variable_or("PATH", "/bin:/usr/bin"), ":")) {
    const fs::path file = fs::path(folder) / name;
    if (::access(file.c_str(), X_OK) == 0 && !fs::is_directory(file)) return;
  }
  const char* remedy = is_path ? "check the path, and make it executable" : "give its path, such as ./notify.sh";
  if (name.find(' ') != std::string::npos) remedy = "write a list, with an item for each word";
  throw BadValue(in_quotes(name), " is no program", is_path ? "; " : " on PATH; ", remedy);
}

std::string run_program(std::vector<std::string> words, std::string_view input, double timeout) {
  const MemoryFile given;
  const MemoryFile printed;
  pid_t child = 0;
  const bool is_given = ::pwrite(given.descriptor, input.data(), input.size(), 0) == std::ssize(input);
  const int error = is_given ? spawn(child, words, given.descriptor, printed.descriptor) : ENOMEM;
  if (error != 0) {
    return "cannot be started: " + std::generic_category().message(error);
  }
  std::string failure = wait_for(child, timeout);
  show_output(printed);
  return failure;
}

}  // namespace trainctl
