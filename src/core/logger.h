#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "core/metrics.h"
#include "core/run_info.h"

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
  bool is_growing = false;           ///< It is still being written, and is offered again under the same name.
};

/// The link that is left at a link's last target when that moves, to fall back on.
inline std::string previous_link(const std::string& link_name) { return link_name + ".previous"; }

/// What loggers are told when their run is about to go on.
struct LogStart {
  bool is_training = true;
  bool can_resume = false;
  std::int64_t started_at = 0;  ///< In microseconds. It is the same on every resume.
  Clock clock;
  /// metrics.jsonl, with the records up to `clock`. The ones to come are added to it. Only rank 0 has it.
  std::filesystem::path history;
  std::string recipe;
  std::map<std::string, std::string> settings;
  std::vector<std::string> algorithms;
  /// Hands a file to the loggers that keep artifacts.
  std::function<void(const Artifact&)> offer;
};

/// A destination for metrics and artifacts.
class Logger {
 public:
  virtual ~Logger() = default;

  virtual void begin(const LogStart& /*start*/) {}
  virtual void log(LogLevel /*level*/, const Clock& /*clock*/, const Metrics& /*metrics*/) {}
  /// Called before an evaluation, when no record will come for a while.
  virtual void flush() {}
  /// Called from any thread. The file may be deleted once this returns.
  virtual void keep(const Artifact& /*artifact*/) {}
  /// The name that a link made by `keep` points at, if the logger has it.
  virtual std::optional<std::string> follow(const std::string& /*link_name*/) { return std::nullopt; }
  /// Brings a kept artifact back to its file. False if the logger has none of that name.
  virtual bool fetch(const Artifact& /*artifact*/) { return false; }
  /// Returns when everything is delivered.
  virtual void finish() { flush(); }
  /// Called after `finish`, once the result is known.
  virtual void end(const RunOutcome& /*outcome*/) {}
  /// A JSON array for the line on stdout, or nothing.
  virtual std::string records() const { return {}; }
};

}  // namespace trainctl
