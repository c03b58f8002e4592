#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "config/fields.h"
#include "core/logger.h"

namespace trainctl {

/// What a logger is told about its run.
struct RunInfo {
  std::string name;
  std::filesystem::path folder;
  bool may_overwrite = false;
};

struct LoggerHparams : Hparams {
  static const Registry& registry();

  virtual std::shared_ptr<Logger> build(const RunInfo& run) const = 0;
};

}  // namespace trainctl
