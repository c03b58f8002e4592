#pragma once

#include "cli/command.h"
#include "distributed/launch/launch.h"

namespace trainctl::cli {

/// The options that say how many ranks there are, and where their rendezvous is.
class LaunchArguments {
 public:
  void declare(Options& options);
  dist::LaunchOptions read() const;

 private:
  std::string nproc_;
  std::string devices_;
  std::string world_size_;
  std::string base_rank_;
  std::string node_rank_;
  std::string master_addr_;
  std::string master_port_;
  std::string stdout_files_;
  std::string stderr_files_;
};

}  // namespace trainctl::cli
