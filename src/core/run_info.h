#pragma once

#include <filesystem>
#include <string>

#include "base/name_template.h"

namespace trainctl {

/// What loggers, callbacks and the profiler are told about their run.
struct RunInfo {
  std::string name;
  std::filesystem::path output_dir;
  bool overwrites = false;
  bool resumes = false;
  bool has_folder = false;  ///< Whether this process looks after the run's folder.

  std::filesystem::path folder() const { return (output_dir / name).lexically_normal(); }
  /// Where this rank writes what `pattern` names.
  std::filesystem::path place_of(const NameTemplate& pattern) const {
    return (output_dir / pattern.fill(own_placeholders(name))).lexically_normal();
  }

  /// Whether what is there may be written over. A resume may do that only to what lies in its folder, or it has
  /// claimed.
  bool may_replace(const std::filesystem::path& path) const;
  void claim(const std::filesystem::path& path) const;
};

/// How a run has ended.
struct RunOutcome {
  std::string status;
  std::string result;  ///< As JSON.
};

}  // namespace trainctl
