#pragma once

#include <optional>

#include "base/name_template.h"
#include "config/checker.h"
#include "config/fields.h"

namespace trainctl {

/// In the order of Composer's `ProfilerAction`.
enum class ProfilerAction : std::uint8_t { skip, warm_up, record, record_and_save };

struct CyclicSchedule final : Hparams {
  static constexpr std::string_view key = "cyclic";
  static constexpr std::string_view summary = "Records cycles of batches in every epoch.";
  static const Registry& registry();

  std::int64_t skip_first = 0;
  std::int64_t wait = 0;
  std::int64_t warmup = 1;
  std::int64_t active = 4;
  std::int64_t repeat = 1;

  void describe(Fields& f) override;
  ProfilerAction at(std::int64_t batch) const;
};

struct JsonTraces final : Hparams {
  static constexpr std::string_view key = "json";
  static constexpr std::string_view summary = "Writes traces in Chrome's format, which Perfetto opens.";
  static const Registry& registry();

  NameTemplate folder{"{run_name}/traces"};
  NameTemplate filename{"ep{epoch}-ba{batch}-rank{rank}.json"};
  std::optional<NameTemplate> artifact_name = NameTemplate("{run_name}/traces/ep{epoch}-ba{batch}-rank{rank}.json");
  std::optional<NameTemplate> merged_filename = NameTemplate("node{node_rank}.json");
  std::optional<NameTemplate> merged_artifact_name = NameTemplate("{run_name}/traces/merged_trace.json");
  bool overwrite = false;
  std::int64_t num_to_keep = -1;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
};

struct SystemProfilerSettings {
  bool cpu = true;
  bool memory = false;
  bool disk = false;
  bool net = false;
  double interval = 0.5;

  bool is_on() const { return cpu || memory || disk || net; }
};

struct OperatorProfilerSettings {
  NameTemplate folder{"{run_name}/torch_traces"};
  NameTemplate filename{"rank{rank}.{batch}.pt.trace.json"};
  std::optional<NameTemplate> artifact_name = NameTemplate("{run_name}/torch_traces/rank{rank}.{batch}.pt.trace.json");
  bool overwrite = false;
  bool use_gzip = false;
  std::int64_t num_to_keep = -1;
  bool record_shapes = false;
  bool profile_memory = false;
  bool with_stack = false;
  bool with_flops = false;

  bool is_on() const { return record_shapes || profile_memory || with_stack || with_flops; }
};

/// The top-level keys for the profiler.
struct ProfilerSettings {
  Choice<CyclicSchedule> schedule;
  Choices<JsonTraces> handlers;
  SystemProfilerSettings system;
  OperatorProfilerSettings operators;

  void describe(Fields& f);
  void resolve(Checker& check) const;
};

}  // namespace trainctl
