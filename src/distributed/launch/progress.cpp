#include "distributed/launch/progress.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/activity.h"

namespace trainctl::dist {

namespace {

/// Backward's thread and the saver's enter collectives too.
struct OpenCollectives {
  std::atomic<int> all = 0;
  std::atomic<int> without_overlap = 0;
  std::atomic<const char*> latest = "";
};

OpenCollectives& open_collectives() {
  static OpenCollectives open;
  return open;
}

template <class Predicate>
std::vector<int> ranks_where(const std::vector<RankProgress>& ranks, const Predicate& holds) {
  std::vector<int> found;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (holds(ranks[rank])) found.push_back(static_cast<int>(rank));
  }
  return found;
}

std::string named_ranks(std::vector<int> ranks) {
  constexpr std::size_t most = 8;
  const std::string more = ranks.size() > most ? cat(" and ", ranks.size() - most, " more") : "";
  ranks.resize(std::min(ranks.size(), most));
  return cat(ranks.size() == 1 ? "rank " : "ranks ", join(ranks, ", "), more);
}

}  // namespace

InCollective::InCollective(const char* name, Overlap overlap) : overlap_(overlap) {
  OpenCollectives& open = open_collectives();
  open.latest = name;
  ++open.all;
  if (overlap_ == Overlap::none) ++open.without_overlap;
  note_activity();
}

InCollective::~InCollective() {
  OpenCollectives& open = open_collectives();
  --open.all;
  if (overlap_ == Overlap::none) --open.without_overlap;
  note_activity();
}

std::string RankProgress::to_text() const {
  return cat(fixed(idle_seconds, 1), ' ', gpu.is_stalled ? 1 : 0, ' ', gpu.collectives, ' ', collective);
}

RankProgress RankProgress::from_text(const std::string& text) {
  RankProgress progress;
  std::istringstream fields(text);
  fields >> progress.idle_seconds >> progress.gpu.is_stalled >> progress.gpu.collectives >> std::ws;
  std::getline(fields, progress.collective);
  return progress;
}

RankProgress ProgressMeter::measure() {
  constexpr double sampling_period = 1;
  const OpenCollectives& open = open_collectives();
  const GpuProgress gpu = gpu_progress();
  // Time in which this process stood still, as after Ctrl-Z, says nothing.
  const bool was_stopped = since_sample_.seconds() > 3 * sampling_period;
  const std::int64_t activity = activity_count;
  if (std::exchange(activity_, activity) != activity || was_stopped) {
    since_work_.restart();
    since_sample_.restart();
  } else if (since_sample_.seconds() > sampling_period) {
    const ThreadUsage::Work work = threads_.since_last_call();
    const bool may_spin = gpu.is_stalled || open.without_overlap > 0;
    if (work.has_read_or_written || (work.has_computed && !may_spin)) since_work_.restart();
    since_sample_.restart();
  }
  return {.idle_seconds = since_work_.seconds(), .gpu = gpu, .collective = open.all > 0 ? open.latest.load() : ""};
}

std::optional<Error> find_stuck_ranks(const std::vector<RankProgress>& ranks, double timeout) {
  const auto waiting = ranks_where(ranks, [](const RankProgress& rank) { return rank.is_waiting(); });
  const auto working = ranks_where(ranks, [&](const RankProgress& rank) { return rank.idle_seconds <= timeout; });
  if (waiting.empty() || !working.empty()) return std::nullopt;

  const auto failure = [&](const std::vector<int>& culprits, const std::string& cause, std::string_view remedy) {
    return Error(ExitCode::environment, named_ranks(culprits), ": ", cause, " for ", timeout,
                 " s (collective_timeout); ", remedy, ", and continue with --resume");
  };
  const auto named = std::ranges::find_if(ranks, [](const RankProgress& rank) { return !rank.collective.empty(); });
  const std::string collective = named != ranks.end() ? named->collective : "a collective between GPUs";

  const auto absent = ranks_where(ranks, [](const RankProgress& rank) { return !rank.is_waiting(); });
  if (!absent.empty()) {
    return failure(absent,
                   cat("is stuck: it has done no work and kept ", named_ranks(waiting), " waiting in ", collective),
                   "look at its disk, its data and its network");
  }
  const auto gpu_collectives = [](const RankProgress& rank) { return rank.gpu.collectives; };
  const std::int64_t fewest = std::ranges::min(ranks, {}, gpu_collectives).gpu.collectives;
  const auto behind = ranks_where(
      ranks, [&](const RankProgress& rank) { return rank.gpu.is_stalled && rank.gpu.collectives == fewest; });
  if (!behind.empty() && behind.size() < ranks.size()) {
    return failure(behind, "its GPU is stuck: the other ranks have waited for it", "check it with nvidia-smi");
  }
  return failure(waiting, cat("all have been stuck in ", collective), "check the links between them");
}

}  // namespace trainctl::dist
