#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "base/files.h"
#include "core/logger.h"
#include "profiler/profiler_settings.h"

namespace trainctl {

using ArtifactOffer = std::function<void(const Artifact&)>;

/// A folder in which a rank writes a file for each cycle.
class TraceFolder {
 public:
  struct Names {
    NameTemplate folder;
    NameTemplate file;
    std::optional<NameTemplate> artifact;
    std::string suffix;
    std::int64_t num_to_keep = -1;
  };

  /// Throws a BadKey if ranks would share a file, or if the folder has files that may not be overwritten. The keys
  /// start with `prefix`.
  TraceFolder(Names names, RunInfo run, bool may_overwrite, const std::string& prefix);

  const fs::path& path() const { return path_; }
  void prepare() const;
  void add(const Clock& clock, std::string_view bytes, const ArtifactOffer& offer);

 private:
  Names names_;
  RunInfo run_;
  fs::path path_;
  std::deque<fs::path> files_;
};

/// The `json` handler.
class JsonTraceFiles {
 public:
  JsonTraceFiles(const JsonTraces& settings, const RunInfo& run, const std::string& key);

  void prepare() const { folder_.prepare(); }
  /// A collective, even if it throws. `events` is what TraceEvents gives.
  void save(const Clock& clock, const std::string& events, bool continues_run, const ArtifactOffer& offer);
  /// Offers the merged trace, and returns the file or folder to look at. Empty if nothing was saved.
  fs::path finish(const ArtifactOffer& offer) const;

 private:
  const JsonTraces& settings_;
  RunInfo run_;
  TraceFolder folder_;
  fs::path merged_;
  bool has_saved_ = false;
};

}  // namespace trainctl
