#include "cli/output.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/log.h"
#include "base/printable.h"
#include "base/terminal.h"
#include "distributed/launch/config.h"
#include "distributed/launch/launch.h"

namespace trainctl::cli {
namespace {

struct StandardOutput final : ByteSink {
  struct Closed {};

  void write(std::string_view bytes) override {
    print_output(bytes);
    if (std::ferror(stdout) != 0) throw Closed();
  }
};

}  // namespace

ExitCode report(const Result& result) {
  if (!result.error.empty() && dist::shows_failures()) log::failure(result.error);
  if (!dist::is_rank0()) return result.code;
  print_line(Stream::out, result.to_json());
  if (std::ferror(stdout) != 0 && errno != EPIPE && result.code == ExitCode::ok) {
    log::warning("stdout: cannot write the result line; a run keeps it in its folder, as result.json");
  }
  return result.code;
}

void print_output(std::string_view text) {
  if (text.empty()) return;
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!is_written && errno != EPIPE) {
    throw Error(ExitCode::environment, "stdout: cannot write: ", std::generic_category().message(errno),
                "; send it elsewhere");
  }
}

void stream_output(const std::function<void(ByteSink&)>& produce) {
  StandardOutput out;
  GuardedOutput guarded(out, ::isatty(STDOUT_FILENO) == 1);
  try {
    produce(guarded);
  } catch (const StandardOutput::Closed&) {
    return;
  }
}

std::optional<fs::path> output_file(const std::string& option, std::initializer_list<fs::path> inputs) {
  if (option.empty() || option == "-" || option == "/dev/stdout") return std::nullopt;
  fs::path file = expand_home(option);
  std::error_code absent;
  for (const fs::path& input : inputs) {
    if (fs::equivalent(file, input, absent)) {
      throw Error(ExitCode::bad_recipe, "-o: ", option, " is being read; name another file");
    }
  }
  // The finished file is renamed into place, which would replace a pipe or a device.
  if (!file.has_filename() || (path_exists(file) && !fs::is_regular_file(file, absent))) {
    throw Error(ExitCode::bad_recipe, "-o: ", option, " is not a regular file; name one, or leave -o out");
  }
  return file;
}

void require_replaceable(const fs::path& file, std::string_view product,
                         const std::function<bool(std::string_view start)>& is_product) {
  constexpr std::size_t looked_at = 1U << 16U;
  if (!path_exists(file)) return;
  const std::string start = File::to_read(file, ExitCode::environment).take(looked_at);
  if (start.empty() || is_product(start)) return;
  throw Error(ExitCode::bad_recipe, "-o: ", file, " exists, and is no earlier ", product,
              "; name another file, or remove that one");
}

void require_new(const fs::path& file) {
  if (path_exists(file)) throw Error(ExitCode::bad_recipe, file, ": exists already; name a new file");
  if (!file.has_filename()) throw Error(ExitCode::bad_recipe, file, ": names a folder; name a new file");
}

}  // namespace trainctl::cli
