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

/// Tells a dead, frozen or cut-off rank from a slow one. Each rank has a thread that beats whatever the rank is doing,
/// and listens to the next rank's. A beat carries the rank's progress, from which rank 0 finds a run that is stuck
/// although all are alive. So collectives need no time limit of their own.
class Watchdog {
 public:
  /// In seconds.
  struct Timeouts {
    double silence;
    double collective;
  };

  /// `give_up` must end the process. It is called if a rank fails and this one does not come to `first_failure` soon.
  Watchdog(RendezvousStore rendezvous, const Placement& place, Timeouts timeouts,
           std::function<void(const Error&)> give_up);

  /// The failure that came first among all ranks, which may be `own`. The others learn of it.
  Error first_failure(const Error& own);

  std::optional<Error> known_failure();

  /// Says that this rank has finished, so that its silence means nothing. Rank 0 waits until all have, as it may be
  /// their server.
  void sign_off();

 private:
  void beat();
  void beat_once();
  std::optional<Error> find_stuck_run() const;
  void watch();
  void note(const Error& failure);

  RendezvousStore rendezvous_;
  int rank_;
  int world_size_;
  Timeouts timeouts_;
  std::function<void(const Error&)> give_up_;

  // The beating thread's own.
  std::int64_t beats_ = 0;
  ProgressMeter meter_;
  std::string neighbours_beat_;
  Stopwatch since_neighbour_;

  std::atomic<bool> has_suspicion_ = false;  ///< Set once a collective has failed.

  std::mutex mutex_;
  std::condition_variable changed_;
  Stopwatch since_answer_;
  std::optional<Error> to_post_;
  std::optional<Error> failure_;
  Stopwatch since_failure_;
  bool is_handled_ = false;
  bool is_leaving_ = false;
  bool has_left_ = false;
};

}  // namespace trainctl::dist
