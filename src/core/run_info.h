#pragma once

#include <filesystem>
#include <string>

#include "base/name_template.h"

namespace trainctl {

/// What loggers, callbacks and the profiler are told about their run.
struct RunInfo {
  std::string name;
  std::filesystem::path output_dir;
  bool may_overwrite = false;

  std::filesystem::path folder() const { return (output_dir / name).lexically_normal(); }
  /// Where this rank writes what `pattern` names.
  std::filesystem::path place_of(const NameTemplate& pattern) const {
    return (output_dir / pattern.fill(own_placeholders(name))).lexically_normal();
  }
};

/// How a run has ended.
struct Conclusion {
  std::string status;
  std::string result;  ///< As JSON.
};

}  // namespace trainctl
