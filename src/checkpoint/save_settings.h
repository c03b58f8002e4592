#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/fields.h"
#include "core/direction.h"

namespace trainctl {

/// The top-level `save_*` keys.
struct SaveSettings {
  std::optional<NameTemplate> folder = NameTemplate("{run_name}/checkpoints");
  NameTemplate filename{"ep{epoch}-ba{batch}-rank{rank}"};
  std::optional<NameTemplate> latest_filename = NameTemplate("latest-rank{rank}");
  std::optional<NameTemplate> artifact_name = NameTemplate("{run_name}/checkpoints/ep{epoch}-ba{batch}-rank{rank}");
  std::optional<NameTemplate> latest_artifact_name = NameTemplate("{run_name}/checkpoints/latest-rank{rank}");
  std::optional<Interval> interval;
  std::optional<WallTime> max_gap;
  std::optional<std::int64_t> num_to_keep;
  bool overwrite = false;
  bool weights_only = false;
  std::optional<bool> base_weights;
  std::optional<std::string> best_metric;
  std::optional<Direction> best_mode;
  std::optional<NameTemplate> best_filename = NameTemplate("best-rank{rank}");

  /// Whether a run that evaluates keeps its best checkpoint.
  bool keeps_best() const { return folder && best_filename && (best_metric || num_to_keep != 0); }

  /// Whether each checkpoint's name differs from the last one's, or all are the same file.
  bool can_save_at_any_step() const;

  void describe(Fields& f);
  void resolve(Checker& check);
};

}  // namespace trainctl
