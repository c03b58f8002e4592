#pragma once

#include <exception>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/files.h"
#include "core/direction.h"
#include "core/metrics.h"
#include "train/explain.h"

namespace trainctl {

/// How a command ended: the last line on stdout, and a run's result.json.
struct Result {
  /// What is known once a run has begun.
  struct Run {
    std::string name;
    std::optional<fs::path> folder;
    Clock clock;
    Numbers metrics;
    std::optional<fs::path> checkpoint;
    std::optional<fs::path> best_checkpoint;
    Numbers best_metrics;
    std::optional<Goal> goal;
    std::optional<std::string> positive_class;
  };

  ExitCode code = ExitCode::ok;
  std::string status = "finished";
  std::string error;
  std::optional<Run> run;
  /// Of each column, by metric. The most important comes first.
  std::vector<std::pair<std::string, Numbers>> importance;
  Numbers memory;       ///< Of a dry run, in bytes.
  std::string records;  ///< What the in_memory logger has kept. It is set only after result.json is written.

  static Result of_failure(const std::exception_ptr& failure);
  std::string to_json() const;
};

}  // namespace trainctl
