#include "cli/launch_options.h"

#include "cli/values.h"

namespace trainctl::cli {

namespace {

std::optional<int> count_if_given(const std::string& name, const std::string& text, std::int64_t least,
                                  std::int64_t most) {
  if (text.empty()) return std::nullopt;
  return static_cast<int>(count_option(name, text, least, most));
}

}  // namespace

void LaunchArguments::declare(Options& options) {
  options.option("-n,--nproc", nproc_, "Ranks to start on this machine. They share its cores.");
  options.option("--devices", devices_, "A rank for each of these devices: 0,1. On the CPU only their number counts.");
  options.option("--world_size", world_size_, "Ranks on all machines. Default: -n.");
  options.option("--node_rank", node_rank_, "This machine's number, from 0.");
  options.option("--base_rank", base_rank_, "This machine's first rank, if the machines differ in their ranks.");
  options.option("--master_addr", master_addr_, "The machine of rank 0.");
  options.option("--master_port", master_port_, "A free port there. On one machine it is chosen.");
  options.option("--stdout", stdout_files_, "New files for the output of this machine's further ranks: out{rank}.txt.");
  options.option("--stderr", stderr_files_, "The same for their messages, which are otherwise not shown.");
}

dist::LaunchOptions LaunchArguments::read() const {
  constexpr std::int64_t most_ranks = 1 << 20;
  dist::LaunchOptions options;
  options.devices = if_given(devices_);
  options.flags = {.nproc = count_if_given("-n", nproc_, 1, 1024),
                   .world_size = count_if_given("--world_size", world_size_, 1, most_ranks),
                   .base_rank = count_if_given("--base_rank", base_rank_, 0, most_ranks),
                   .node_rank = count_if_given("--node_rank", node_rank_, 0, most_ranks),
                   .master_addr = if_given(master_addr_),
                   .master_port = count_if_given("--master_port", master_port_, 1, 65535),
                   .stdout_files = stdout_files_,
                   .stderr_files = stderr_files_};
  return options;
}

}  // namespace trainctl::cli
