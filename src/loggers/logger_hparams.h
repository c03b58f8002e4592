#pragma once

#include <memory>

#include "config/checker.h"
#include "config/fields.h"
#include "core/logger.h"
#include "core/run_info.h"

namespace trainctl {

template <>
inline constexpr std::array<std::string_view, 3> enum_names<LogLevel> = {"fit", "epoch", "batch"};

/// Composer's recipes may give a level as its number, from 1.
template <>
struct Codec<LogLevel> : EnumCodec<LogLevel> {
  static LogLevel read(const Node& node) {
    const bool is_number = node.text.size() == 1 && node.text[0] >= '1' && node.text[0] <= '3';
    return is_number ? static_cast<LogLevel>(node.text[0] - '1') : EnumCodec::read(node);
  }
};

struct LoggerHparams : Hparams {
  static const Registry& registry();

  /// It writes nothing to disk before `begin`.
  virtual std::shared_ptr<Logger> build(const RunInfo& run) const = 0;
  /// Otherwise only rank 0 has one.
  virtual bool is_for_every_rank() const { return false; }
  virtual bool keeps_artifacts() const { return false; }
};

/// Reports a placeholder in `pattern` that does not name a run or a rank.
inline void check_file_name(Checker& check, std::string_view key, const NameTemplate& pattern) {
  check.attempt(key, [&] { pattern.fill(run_placeholders("run")); });
}

/// A logger that shows what metrics.jsonl holds, and can thin it out.
struct MirrorHparams : LoggerHparams {
  std::int64_t log_interval = 1;

  void describe(Fields& f) override {
    f("log_interval", log_interval, "Keep the record of every nth step. Those of epochs and evaluations are all kept.",
      {.min = 1});
  }
  bool keeps(std::int64_t batch, const Metrics& record) const {
    return !record.empty() && (batch % log_interval == 0 || !is_of_a_step(record));
  }
};

}  // namespace trainctl
