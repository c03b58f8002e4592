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
  Interval interval{1_ep};
  std::optional<std::int64_t> num_to_keep;
  bool overwrite = false;
  bool weights_only = false;
  std::optional<std::string> best_metric;
  std::optional<Direction> best_mode;
  NameTemplate best_filename{"best-rank{rank}"};

  void describe(Fields& f);
  void resolve(Checker& check);
};

}  // namespace trainctl
