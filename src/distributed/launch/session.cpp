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

struct SessionState {
  Placement place;
  std::string own_address;
  bool uses_gpu = false;
  std::optional<RendezvousStore> store;
  std::optional<RendezvousStore> side_store;
  Watchdog* watchdog = nullptr;
  Group world;
  int groups_made = 0;
};

/// Never destroyed: taking Gloo apart waits for collectives that a lost rank will never finish.
SessionState* session_state() {
  static auto* state = new SessionState;
  return state;
}

/// Gloo's network thread spins while another of its threads holds a connection. If waking it pushed that one off its
/// core, it would spin for a whole time slice. Under this policy, which new threads inherit, waking pushes nothing off.
void schedule_as_batch_job() {
  const sched_param no_priority{};
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

void wait_for_all(const RendezvousStore& store, const Placement& place, double timeout) {
  const Stopwatch waited;
  for (int other = 0; other < place.world_size; ++other) {
    while (!store.get(cat("here/", other))) {
      if (waited.seconds() > timeout) throw rendezvous_timeout(other, place, timeout);
      std::this_thread::sleep_for(2ms);
    }
  }
}

void claim_rank(const RendezvousStore& store, const Placement& place) {
  const std::string token = hex(std::random_device{}());
  if (store.set_if_absent(cat("here/", place.rank), token) != token) {
    throw Error(ExitCode::bad_recipe, "rank ", place.rank,
                ": another process has it; give each node its own --node_rank, and each run its own port");
  }
  const std::string size = store.set_if_absent("world_size", cat(place.world_size));
  if (size != cat(place.world_size)) {
    throw Error(ExitCode::bad_recipe, "--world_size: is ", place.world_size, " here and ", size,
                " on another node; make them equal");
  }
}

}  // namespace

Session::Session(const Placement& place, const SessionOptions& options) {
  constexpr double default_rendezvous_timeout = 300;
  if (place.world_size == 1) return;
  SessionState& state = *session_state();
  const double timeout = options.timeout.value_or(default_rendezvous_timeout);
  state.place = place;
  state.uses_gpu = options.accelerator == "gpu";
  if (state.uses_gpu) configure_nccl(place, options.is_deterministic);
  schedule_as_batch_job();
  state.own_address = place.is_one_node() ? "127.0.0.1" : own_address_towards(place.address);
  std::optional<BackgroundThreads> background(std::in_place);
  const RendezvousStore& store = state.store.emplace(place, timeout);
  try {
    claim_rank(store, place);
    wait_for_all(store, place, timeout);
    if (place.rank == 0) store.set("local_world_size", cat(place.local_world_size));
    set_process_counts(place.world_size, std::stoi(store.multi_get({"local_world_size"})[0]));
    set_own_ranks(place.rank, place.local_rank, place.node_rank);
    state.side_store = store.clone();
    const Watchdog::Timeouts timeouts{.silence = options.timeout.value_or(default_timeout),
                                      .collective = options.collective_timeout};
    const auto give_up = [report = options.report](const Error& failure) {
      report(failure);
      std::this_thread::sleep_for(300ms);  // So that the others can still read the failure.
      std::_Exit(static_cast<int>(failure.code()));
    };
    state.watchdog = new Watchdog(store.clone(), place, timeouts, give_up);
    if (state.uses_gpu) follow_gpu();
    background.reset();
    state.world = Group(store, "world", place.rank, place.world_size, state.own_address, state.uses_gpu);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    log::debug(error.what());
    throw Error(ExitCode::environment, "rank ", place.rank, ": cannot connect to the other ranks from ",
                state.own_address, "; check that all are running, or name the network with GLOO_SOCKET_IFNAME");
  }
}

Session::~Session() {
  if (session_state()->watchdog != nullptr) session_state()->watchdog->sign_off();
}

const Placement& placement() { return session_state()->place; }

const Group& world() { return session_state()->world; }

Group group_of(const std::vector<int>& ranks) {
  SessionState& state = *session_state();
  if (std::ssize(ranks) == state.place.world_size) return state.world;
  if (ranks.size() == 1) return {};
  state.world.barrier();  // Connecting has time limits, which a rank that still reads its data would run into.
  const auto position = static_cast<int>(std::ranges::find(ranks, state.place.rank) - ranks.begin());
  ++state.groups_made;
  const std::string name = cat(state.groups_made, ':', join(ranks, ","));
  const auto size = static_cast<int>(ranks.size());
  const bool uses_gpu = state.world.reaches(at::kCUDA);
  return {state.store.value(), name, position, size, state.own_address, uses_gpu};
}

Error first_failure(const Error& own) {
  return session_state()->watchdog != nullptr ? session_state()->watchdog->first_failure(own) : own;
}

void barrier_at_rank0(const std::string& name) {
  const SessionState& state = *session_state();
  const auto key = [&](int rank) { return cat("barrier/", name, '/', rank); };
  if (state.place.rank > 0) state.side_store.value().set(key(state.place.rank), "here");
  const InCollective waiting("a save", InCollective::Overlap::with_work);
  for (int other = 1; state.place.rank == 0 && other < state.place.world_size; ++other) {
    while (!state.side_store.value().get(key(other))) {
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
