#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/stopwatch.h"
#include "distributed/launch/progress.h"
#include "distributed/launch/rendezvous_store.h"

namespace trainctl::dist {

/// Tells a dead, frozen or cut-off rank from a slow one, so that collectives need no timeout of their own.
///
/// It is a heartbeat failure detector on a ring. Each rank has a thread that writes a counter to the rendezvous store
/// five times a second, whatever the rank is doing, and reads that of the next rank. A counter that stands still for
/// `silence` seconds means that its rank is lost. The wait is shorter once some rank has seen a collective fail. A
/// heartbeat also carries the rank's progress, from which rank 0 finds a run that is stuck although all are alive.
///
/// Whoever finds a failure writes it to one key by compare-and-set, so all ranks report the same, first one. Calls to
/// the store block if rank 0 is lost. So a second thread, which makes none, watches the first, and ends the process if
/// the main thread does not come to the failure by itself.
class Watchdog {
 public:
  /// In seconds.
  struct Timeouts {
    double silence;
    double collective;
  };

  /// `give_up` must end the process. It is called if a rank fails and this one does not come to `first_failure` soon.
  Watchdog(RendezvousStore store, const Placement& place, Timeouts timeouts, std::function<void(const Error&)> give_up);

  /// The failure that came first among all ranks, which may be `own`. The others learn of it.
  Error first_failure(const Error& own);

  std::optional<Error> known_failure();

  /// Says that this rank has finished, so that its silence means nothing. Rank 0 waits until all have, as it may be
  /// their server.
  void sign_off();

 private:
  void heartbeat();
  void send_heartbeat();
  std::optional<Error> find_stuck_run() const;
  void watch();
  void note(const Error& failure);

  RendezvousStore store_;
  int rank_;
  int world_size_;
  Timeouts timeouts_;
  std::function<void(const Error&)> give_up_;

  // The beating thread's own.
  std::int64_t heartbeats_ = 0;
  ProgressMeter meter_;
  std::string neighbours_heartbeat_;
  Stopwatch since_neighbour_;

  std::atomic<bool> has_suspicion_ = false;  ///< Set once a collective has failed.

  std::mutex mutex_;
  std::condition_variable changed_;
  Stopwatch since_answer_;
  std::optional<Error> to_publish_;
  std::optional<Error> failure_;
  Stopwatch since_failure_;
  bool is_handled_ = false;
  bool is_leaving_ = false;
  bool has_left_ = false;
};

}  // namespace trainctl::dist
