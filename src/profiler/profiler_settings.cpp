#include "profiler/profiler_settings.h"

#include <algorithm>

namespace trainctl {
namespace {

void check_name(Checker& check, std::string_view key, const std::optional<NameTemplate>& name, bool has_clock) {
  const Placeholders of_run = run_placeholders("run");
  if (name) check.attempt(key, [&] { name->fill(has_clock ? with_clock(of_run, {}) : of_run); });
}

}  // namespace

const Registry& CyclicSchedule::registry() {
  static const Registry schedules{.kinds = {kind<CyclicSchedule>()}};
  return schedules;
}

void CyclicSchedule::describe(Fields& f) {
  constexpr double most = 1e12;
  f("skip_first", skip_first, "Batches before the first cycle.", {.min = 0, .max = most});
  f("wait", wait, "Batches at the start of a cycle that are not recorded.", {.min = 0, .max = most});
  f("warmup", warmup, "Batches after those, in which the operator profiler gets ready.", {.min = 0, .max = most});
  f("active", active, "Batches after those that are recorded, and saved as one trace.", {.min = 1, .max = most});
  f("repeat", repeat, "Cycles in an epoch; 0 is no limit.", {.min = 0, .max = most});
}

ProfilerAction CyclicSchedule::at(std::int64_t batch) const {
  const std::int64_t length = wait + warmup + active;
  const std::int64_t place = (batch - skip_first) % length;
  if (batch < skip_first || (repeat > 0 && (batch - skip_first) / length >= repeat) || place < wait) {
    return ProfilerAction::skip;
  }
  if (place < wait + warmup) return ProfilerAction::warm_up;
  return place + 1 < length ? ProfilerAction::record : ProfilerAction::record_and_save;
}

const Registry& JsonTraces::registry() {
  static const Registry handlers{.kinds = {kind<JsonTraces>()}};
  return handlers;
}

void JsonTraces::describe(Fields& f) {
  f("folder", folder, "Their folder.");
  f("filename", filename, "The file of one cycle and rank.");
  f("artifact_name", artifact_name, "The name of rank 0's in an object store.");
  f("merged_trace_filename", merged_filename, "The file in which rank 0 gathers all cycles of all ranks.");
  f("merged_trace_artifact_name", merged_artifact_name, "Its name in an object store.");
  f("overwrite", overwrite, "Allow a folder that is not empty.");
  f("num_traces_to_keep", num_to_keep, "Of each rank's files since the process started; -1 is all.", {.min = -1});
}

void JsonTraces::resolve(Checker& check) {
  check_name(check, "folder", folder, false);
  check_name(check, "filename", filename, true);
  check_name(check, "artifact_name", artifact_name, true);
  check_name(check, "merged_trace_filename", merged_filename, false);
  check_name(check, "merged_trace_artifact_name", merged_artifact_name, false);
}

void ProfilerSettings::describe(Fields& f) {
  f("prof_schedule", schedule, "Which batches are traced. It needs prof_trace_handlers.");
  f("prof_trace_handlers", handlers, "Where traces go. It needs prof_schedule.");
  f("sys_prof_cpu", system.cpu, "Put the machine's processor load in traces.");
  f("sys_prof_memory", system.memory, "Put its memory and swap in them, and the GPU's memory.");
  f("sys_prof_disk", system.disk, "Put its disks' reads and writes in them.");
  f("sys_prof_net", system.net, "Put its network traffic in them.");
  f("sys_prof_stats_thread_interval_seconds", system.interval, "Seconds between those samples.",
    {.min = 0.001, .max = 1e6});
  f("torch_prof_record_shapes", operators.record_shapes,
    "While tracing, record LibTorch's operators, with their inputs' shapes.");
  f("torch_prof_profile_memory", operators.profile_memory, "The same, with allocations.");
  f("torch_prof_with_stack", operators.with_stack, "The same, within the layers that call them.");
  f("torch_prof_with_flops", operators.with_flops,
    "The same, with the floating-point operations of LibTorch's matmuls and convolutions.");
  f("torch_prof_folder", operators.folder, "The folder of the operators' own traces.");
  f("torch_prof_filename", operators.filename, "The file of one cycle and rank.");
  f("torch_prof_artifact_name", operators.artifact_name, "The name of rank 0's in an object store.");
  f("torch_prof_overwrite", operators.overwrite, "Allow a folder that is not empty.");
  f("torch_prof_use_gzip", operators.use_gzip, "Compress those files, and add .gz to their names.");
  f("torch_prof_num_traces_to_keep", operators.num_to_keep,
    "Of each rank's files since the process started; -1 is all.", {.min = -1});
  f.refuse({"prof_skip_first"}, "only Composer's manual has this name; the key is prof_schedule.cyclic.skip_first");
  f.refuse({"prof_wait"}, "only Composer's manual has this name; the key is prof_schedule.cyclic.wait");
}

void ProfilerSettings::resolve(Checker& check) const {
  if (check.is_valid("prof_schedule") && check.is_valid("prof_trace_handlers") &&
      bool(schedule) == handlers.entries.empty()) {
    const char* given = schedule ? "prof_schedule" : "prof_trace_handlers";
    const char* missing = schedule ? "prof_trace_handlers: json" : "prof_schedule: {cyclic: {}}";
    check.fail(given, "needs ", missing, " too; or remove it, and use fit --profile");
  }
  check_name(check, "torch_prof_folder", operators.folder, false);
  check_name(check, "torch_prof_filename", operators.filename, true);
  check_name(check, "torch_prof_artifact_name", operators.artifact_name, true);
}

}  // namespace trainctl
