#include "distributed/launch/session.h"

#include <sched.h>

#include <random>
#include <thread>

#include "base/log.h"
#include "base/machine.h"
#include "base/name_template.h"
#include "distributed/comm/group.h"
#include "distributed/comm/nccl_loader.h"
#include "distributed/launch/progress.h"
#include "distributed/launch/sockets.h"
#include "distributed/launch/watchdog.h"

namespace trainctl::dist {

namespace {

using namespace std::chrono_literals;

struct Live {
  Placement place;
  std::string own_address;
  bool uses_gpu = false;
  std::optional<RendezvousStore> rendezvous;
  std::optional<RendezvousStore> side_store;
  Watchdog* watchdog = nullptr;
  Group world;
  int groups_made = 0;
};

/// Never destroyed: taking Gloo apart waits for collectives that a lost rank will never finish.
Live* live() {
  static auto* state = new Live;
  return state;
}

/// Gloo's network thread spins while another of its threads holds a connection. If waking it pushed that one off its
/// core, it would spin for a whole time slice. Under this policy, which new threads inherit, waking pushes nothing off.
void schedule_as_batch_job() {
  const sched_param no_priority{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

void wait_for_all(const RendezvousStore& rendezvous, const Placement& place, double patience) {
  const Stopwatch waited;
  for (int other = 0; other < place.world_size; ++other) {
    while (!rendezvous.read(cat("here/", other))) {
      if (waited.seconds() > patience) throw absence_of(other, place, patience);
      std::this_thread::sleep_for(2ms);
    }
  }
}

void claim_rank(const RendezvousStore& rendezvous, const Placement& place) {
  const std::string token = hex(std::random_device{}());
  if (rendezvous.post_first(cat("here/", place.rank), token) != token) {
    throw Error(ExitCode::bad_recipe, "rank ", place.rank,
                ": another process has it; give each node its own --node_rank, and each run its own port");
  }
  const std::string size = rendezvous.post_first("world_size", cat(place.world_size));
  if (size != cat(place.world_size)) {
    throw Error(ExitCode::bad_recipe, "--world_size: is ", place.world_size, " here and ", size,
                " on another node; make them equal");
  }
}

}  // namespace

Session::Session(const Placement& place, const SessionOptions& options) {
  constexpr double usual_patience = 300;
  if (place.world_size == 1) return;
  Live& state = *live();
  const double patience = options.timeout.value_or(usual_patience);
  state.place = place;
  state.uses_gpu = options.accelerator == "gpu";
  if (state.uses_gpu) configure_nccl(place, options.is_deterministic);
  schedule_as_batch_job();
  state.own_address = place.is_one_node() ? "127.0.0.1" : own_address_towards(place.address);
  std::optional<BackgroundThreads> background(std::in_place);
  const RendezvousStore& rendezvous = state.rendezvous.emplace(place, patience);
  try {
    claim_rank(rendezvous, place);
    wait_for_all(rendezvous, place, patience);
    if (place.rank == 0) rendezvous.post("local_world_size", cat(place.local_world_size));
    set_process_counts(place.world_size, std::stoi(rendezvous.read_all({"local_world_size"})[0]));
    set_own_ranks(place.rank, place.local_rank, place.node_rank);
    state.side_store = rendezvous.second_connection();
    const Watchdog::Timeouts timeouts{.silence = options.timeout.value_or(usual_timeout),
                                      .collective = options.collective_timeout};
    const auto give_up = [report = options.report](const Error& failure) {
      report(failure);
      std::this_thread::sleep_for(300ms);  // So that the others can still read the failure.
      std::_Exit(static_cast<int>(failure.code()));
    };
    state.watchdog = new Watchdog(rendezvous.second_connection(), place, timeouts, give_up);
    if (state.uses_gpu) follow_gpu();
    background.reset();
    state.world = Group(rendezvous, "world", place.rank, place.world_size, state.own_address, state.uses_gpu);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    log::debug(error.what());
    throw Error(ExitCode::surroundings, "rank ", place.rank, ": cannot connect to the other ranks from ",
                state.own_address, "; check that all are running, or name the network with GLOO_SOCKET_IFNAME");
  }
}

Session::~Session() {
  if (live()->watchdog != nullptr) live()->watchdog->sign_off();
}

const Placement& placement() { return live()->place; }

const Group& world() { return live()->world; }

Group group_of(const std::vector<int>& ranks) {
  Live& state = *live();
  if (std::ssize(ranks) == state.place.world_size) return state.world;
  if (ranks.size() == 1) return {};
  state.world.barrier();  // Connecting has time limits, which a rank that still reads its data would run into.
  const auto position = static_cast<int>(std::ranges::find(ranks, state.place.rank) - ranks.begin());
  ++state.groups_made;
  const std::string name = cat(state.groups_made, ':', join(ranks, ","));
  const auto size = static_cast<int>(ranks.size());
  const bool uses_gpu = state.world.reaches(at::kCUDA);
  return {state.rendezvous.value(), name, position, size, state.own_address, uses_gpu};
}

Error first_failure(const Error& own) {
  return live()->watchdog != nullptr ? live()->watchdog->first_failure(own) : own;
}

void meet_rank0(const std::string& name) {
  const Live& state = *live();
  const auto key = [&](int rank) { return cat("meeting/", name, '/', rank); };
  if (state.place.rank > 0) state.side_store.value().post(key(state.place.rank), "here");
  const InCollective meeting("a save", InCollective::Overlap::with_work);
  for (int other = 1; state.place.rank == 0 && other < state.place.world_size; ++other) {
    while (!state.side_store.value().read(key(other))) {
      if (const auto failure = state.watchdog->known_failure()) throw Error(*failure);
      std::this_thread::sleep_for(10ms);
    }
    state.side_store.value().remove(key(other));
  }
}

std::optional<int> share_of_cores() {
  const Placement& place = placement();
  if (place.local_world_size == 1 || place.has_own_cores || text_variable("OMP_NUM_THREADS")) return std::nullopt;
  return std::max(usable_cores() / place.local_world_size, 1);
}

}  // namespace trainctl::dist
