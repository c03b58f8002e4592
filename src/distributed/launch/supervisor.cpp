#include "distributed/launch/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <map>
#include <system_error>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/signals.h"
#include "base/stopwatch.h"

namespace trainctl::dist {

namespace {

class Supervisor {
 public:
  explicit Supervisor(int first_rank) : first_rank_(first_rank) {}
  Supervisor(Supervisor&&) = delete;
  ~Supervisor() { signal_all(SIGKILL); }

  void start(int position, const std::function<ExitCode(int)>& rank) {
    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    if (child < 0) throw std::system_error(errno, std::generic_category());
    if (child > 0) {
      running_[child] = {position};
      return;
    }
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    const ExitCode code = ::getppid() == parent ? rank(position) : ExitCode::environment;
    (void)std::fflush(nullptr);
    std::_Exit(static_cast<int>(code));
  }

  ExitCode wait(const std::function<void(const Error&)>& report) {
    for (bool is_stopping = false; !running_.empty();) {
      // Ctrl-C reaches the ranks by itself, and a second one would end them at once.
      if (!stop_signal().empty() && !std::exchange(is_stopping, true)) {
        signal_all(stop_signal() == "SIGINT" ? SIGTERM : stop_signal_number());
      }
      if (since_failure_) end_stragglers();
      int status = 0;
      if (const pid_t child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED); running_.contains(child)) {
        note(child, status);
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      }
    }
    if (first_code_) {
      if (death_) log::failure(death_->what());
      const bool is_unexplained = first_code_ == ExitCode::ok || first_code_ == ExitCode::bug;
      return death_ && is_unexplained ? ExitCode::environment : *first_code_;
    }
    const Error failure =
        death_.value_or(Error(ExitCode::environment, "rank ", first_rank_,
                              ": was frozen or stuck after another rank had ended; continue with --resume"));
    report(failure);
    return failure.code();
  }

 private:
  struct Child {
    int position = 0;
    bool is_frozen = false;
    bool is_killed = false;
  };

  void signal_all(int signal) const {
    for (const auto& child : running_) ::kill(child.first, signal);
  }

  void note(pid_t process, int status) {
    running_[process].is_frozen = WIFSTOPPED(status);
    if (WIFSTOPPED(status) || WIFCONTINUED(status)) return;
    const Child child = running_.extract(process).mapped();
    const ExitCode code = WIFEXITED(status) ? static_cast<ExitCode>(WEXITSTATUS(status)) : ExitCode::environment;
    if (WIFEXITED(status) && child.position == 0) first_code_ = code;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL && !stop_signal().empty() && !death_) {
      death_ = Error(ExitCode::interrupted, "stopped by ", stop_signal(),
                     " without saving; run the command again with --resume");
    }
    if (WIFSIGNALED(status) && !child.is_killed && !death_) {
      death_ = Error(ExitCode::environment, "rank ", first_rank_ + child.position, ": was ended by signal ",
                     WTERMSIG(status), " (", ::strsignal(WTERMSIG(status)),
                     "); if memory ran out, use fewer ranks or smaller batches, and continue with --resume");
    }
    if (code != ExitCode::ok && code != ExitCode::interrupted && !since_failure_) since_failure_.emplace();
  }

  /// The ranks end by themselves after the rendezvous. After an orderly failure, rank 0 may still be saving and
  /// uploading.
  void end_stragglers() {
    constexpr double after_a_death = 4;
    constexpr double after_a_failure = 600;
    for (auto& [process, child] : running_) {
      const bool may_be_saving = !death_ && first_rank_ + child.position == 0;
      child.is_killed =
          child.is_frozen || since_failure_.value().seconds() > (may_be_saving ? after_a_failure : after_a_death);
      if (child.is_killed) ::kill(process, SIGKILL);
    }
  }

  int first_rank_;
  std::map<pid_t, Child> running_;
  std::optional<Stopwatch> since_failure_;
  std::optional<ExitCode> first_code_;
  std::optional<Error> death_;
};

}  // namespace

ExitCode supervise(int count, int first_rank, const std::function<ExitCode(int)>& rank,
                   const std::function<void(const Error&)>& report) {
  catch_stop_signals();
  (void)std::fflush(nullptr);
  Supervisor supervisor(first_rank);
  for (int position = 0; position < count; ++position) supervisor.start(position, rank);
  return supervisor.wait(report);
}

}  // namespace trainctl::dist
