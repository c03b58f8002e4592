#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "core/metrics.h"

namespace trainctl {

/// How often a record comes. A logger keeps records up to its level.
enum class LogLevel : std::uint8_t { fit, epoch, batch };

/// A file that loggers may keep a copy of.
struct Artifact {
  std::filesystem::path file;
  std::string name;
  std::string link_name;             ///< To be pointed at `name` once the copy is whole; empty for none.
  std::vector<Artifact> shards;      ///< Files without which it is not whole.
  std::vector<Artifact> companions;  ///< Files that must be up to date before the link moves.
};

/// The link that is left at a link's last target when that moves, to fall back on.
inline std::string previous_link(const std::string& link_name) { return link_name + ".previous"; }

/// A destination for metrics and artifacts.
class Logger {
 public:
  virtual ~Logger() = default;

  virtual void log(LogLevel /*level*/, const Clock& /*clock*/, const Metrics& /*metrics*/) {}
  /// Called before an evaluation, when no record will come for a while.
  virtual void flush() {}
  /// Called from the thread that writes checkpoints. The file may be deleted once this returns.
  virtual void keep(const Artifact& /*artifact*/) {}
  /// The name that a link made by `keep` points at, if the logger has it.
  virtual std::optional<std::string> follow(const std::string& /*link_name*/) { return std::nullopt; }
  /// Brings a kept artifact back to its file. False if the logger has none of that name.
  virtual bool fetch(const Artifact& /*artifact*/) { return false; }
  /// Returns when everything is delivered.
  virtual void finish() { flush(); }
};

}  // namespace trainctl
