#include "profiler/operator_profiler.h"

#include <c10/util/Logging.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "base/text.h"
#include "distributed/launch/config.h"
#include "io/files/gzip.h"
#include "kernels/cpu/matmul_record.h"

namespace trainctl {
namespace {

using nlohmann::json;
namespace kineto = torch::autograd::profiler;

kineto::ProfilerConfig config_of(const OperatorProfilerSettings& settings) {
  // Stacks would be Python's. Here the layers' spans stand in for them.
  return kineto::ProfilerConfig(kineto::ProfilerState::KINETO, settings.record_shapes || settings.with_flops,
                                settings.profile_memory, false, settings.with_flops);
}

std::set<kineto::ActivityType> activities(bool has_gpu) {
  if (has_gpu) return {kineto::ActivityType::CPU, kineto::ActivityType::CUDA};
  return {kineto::ActivityType::CPU};
}

std::string text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

/// Kineto computes them, but leaves them out of its file.
void add_flops(json& events, const kineto::ProfilerResult& result) {
  std::map<std::uint64_t, std::uint64_t> by_id;
  for (const kineto::KinetoEvent& event : result.events()) {
    if (event.flops() > 0) by_id[event.correlationId()] = event.flops();
    if (event.name() == kernels::MatmulRecord::name && event.hasConcreteInputs()) {
      by_id[event.correlationId()] = static_cast<std::uint64_t>(event.concreteInputs().back().toInt());
    }
  }
  for (json& event : events) {
    if (event.value("cat", "") != "cpu_op") continue;
    if (const auto flops = by_id.find(event["args"].value("External id", std::uint64_t{0})); flops != by_id.end()) {
      event["args"]["flops"] = flops->second;
    }
  }
}

/// Each of Kineto's threads and streams gets a track in this rank's process.
void copy_events(const json& trace, const SharedClock& shared, TraceEvents& events) {
  const double shift =
      shared.now() - static_cast<double>(unix_microseconds()) + (trace.value("baseTimeNanoseconds", 0.0) / 1000);
  static std::map<std::string, std::int64_t> tracks;
  std::set<std::int64_t> named;
  for (json event : trace.at("traceEvents")) {
    const std::string phase = event.value("ph", "");
    if ((phase != "X" && phase != "i") || !event["pid"].is_number() || !event["tid"].is_number()) continue;
    constexpr std::int64_t above_all_threads = 1 << 23;
    const std::int64_t track =
        tracks.try_emplace(event["pid"].dump() + ' ' + event["tid"].dump(), above_all_threads + std::ssize(tracks))
            .first->second;
    const bool is_stream = event["args"].contains("stream");
    if (named.insert(track).second) {
      events.add_names(track, cat(is_stream ? "GPU stream " : "operators of thread ", event["tid"].dump()));
    }
    event["ts"] = event.value("ts", 0.0) + shift;
    event["pid"] = dist::get_rank();
    event["tid"] = track;
    events.add_json(text_of(event));
  }
}

}  // namespace

OperatorProfiler::OperatorProfiler(const OperatorProfilerSettings& settings, const RunInfo& run, bool has_gpu)
    : settings_(settings),
      has_gpu_(has_gpu),
      folder_({settings.folder, settings.filename, settings.artifact_name, settings.use_gzip ? ".gz" : "",
               settings.num_to_keep},
              run, settings.overwrite, "torch_prof_") {
  ::setenv("KINETO_LOG_LEVEL", "6", 0);      // Or it prints each of its stages.
  FLAGS_caffe2_log_level = c10::GLOG_ERROR;  // Or it warns of memory that is older than the cycle.
}

OperatorProfiler::~OperatorProfiler() {
  if (is_on_) kineto::disableProfiler();
}

void OperatorProfiler::warm_up() {
  if (is_on_ || is_warm_) return;
  is_warm_ = true;
  kineto::prepareProfiler(config_of(settings_), activities(has_gpu_));
}

void OperatorProfiler::start() {
  warm_up();
  kineto::enableProfiler(config_of(settings_), activities(has_gpu_));
  is_on_ = true;
}

void OperatorProfiler::stop(const Clock& clock, const SharedClock& shared, TraceEvents& events,
                            const ArtifactOffer& offer) {
  is_on_ = false;
  is_warm_ = false;
  const auto result = kineto::disableProfiler();
  make_folder(folder_.path());
  const ScratchFile raw(folder_.path() / cat(".rank", dist::get_rank(), ".json"));
  result->save(raw.path());
  json trace = json::parse(path_exists(raw.path()) ? read_file(raw.path()) : "", nullptr, false);
  if (!trace.is_object()) {
    throw Error(ExitCode::environment, raw.path(),
                ": LibTorch's profiler has written no whole trace; check the disk, or turn the torch_prof keys off");
  }
  if (settings_.with_flops) add_flops(trace.at("traceEvents"), *result);
  folder_.add(clock, settings_.use_gzip ? gzipped(text_of(trace)) : text_of(trace), offer);
  copy_events(trace, shared, events);
}

}  // namespace trainctl
