#include "distributed/launch/watchdog.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace trainctl::dist {

namespace {

using namespace std::chrono_literals;

constexpr auto period = 200ms;
/// Once a connection has broken, so much silence shows whose it was.
constexpr double silence_after_disconnect = 1.2;
/// For the main thread to run into the failure by itself, and to save what it can.
constexpr double grace = 1;
constexpr const char* failure_key = "failure";
constexpr const char* suspicion_key = "suspicion";
constexpr const char* gone = "gone";

std::string heartbeat_key(int rank) { return cat("beat/", rank); }

std::string encode(const Error& error) { return cat(static_cast<int>(error.code()), ' ', error.what()); }

Error decode(const std::string& text) {
  return Error(static_cast<ExitCode>(std::stoi(text)), text.substr(text.find(' ') + 1));
}

Error lost(int rank) {
  return Error(ExitCode::environment, "rank ", rank,
               ": has died, or its connection has broken; look at its machine, and continue with --resume");
}

Error silent(int rank, double seconds) {
  return Error(ExitCode::environment, "rank ", rank, ": has not answered for ", seconds,
               " s (dist_timeout), so it is frozen, dead or cut off; look at its machine and the network, and continue "
               "with --resume");
}

}  // namespace

Watchdog::Watchdog(RendezvousStore store, const Placement& place, Timeouts timeouts,
                   std::function<void(const Error&)> give_up)
    : store_(std::move(store)),
      rank_(place.rank),
      world_size_(place.world_size),
      timeouts_(timeouts),
      give_up_(std::move(give_up)) {
  // Either may be stuck for good when the process ends, so they are not joined, and the watchdog is never destroyed.
  std::thread(&Watchdog::heartbeat, this).detach();
  std::thread(&Watchdog::watch, this).detach();
}

void Watchdog::heartbeat() {
  std::unique_lock lock(mutex_);
  try {
    for (Stopwatch since_beat; !is_leaving_;) {
      lock.unlock();
      if (since_beat.seconds() > 1) since_neighbour_.restart();
      send_heartbeat();
      since_beat.restart();
      lock.lock();
      since_answer_.restart();
      changed_.wait_for(lock, period, [&] { return is_leaving_ || (to_publish_ && !failure_); });
    }
    lock.unlock();
    store_.set(heartbeat_key(rank_), gone);
    store_.get(failure_key);  // Its answer shows that the key has been set.
    for (int other = 1; rank_ == 0 && other < world_size_; ++other) {
      while (store_.get(heartbeat_key(other)) != gone) std::this_thread::sleep_for(2ms);
    }
  } catch (const std::exception&) {
    note(lost(0));
  }
  if (!lock.owns_lock()) lock.lock();
  has_left_ = true;
  changed_.notify_all();
}

void Watchdog::send_heartbeat() {
  const int neighbour = (rank_ + 1) % world_size_;
  const RankProgress progress = meter_.measure();
  ++heartbeats_;
  store_.set(heartbeat_key(rank_), cat(heartbeats_, ' ', progress.to_text()));
  const std::string heard = store_.get(heartbeat_key(neighbour)).value_or("");
  if (heard != neighbours_heartbeat_ || heard == gone) since_neighbour_.restart();
  neighbours_heartbeat_ = heard;

  // The rank that listens to the dead one may be waiting in a collective, and have noticed nothing itself.
  if (has_suspicion_) store_.set(suspicion_key, "some rank");
  const bool is_suspect = store_.get(suspicion_key).has_value();

  std::unique_lock lock(mutex_);
  std::optional<Error> found = to_publish_;
  if (!found && is_suspect && since_neighbour_.seconds() > silence_after_disconnect) found = lost(neighbour);
  if (!found && since_neighbour_.seconds() > timeouts_.silence) found = silent(neighbour, timeouts_.silence);
  lock.unlock();
  if (!found && rank_ == 0 && progress.idle_seconds > timeouts_.collective) found = find_stuck_run();
  const std::optional<std::string> first =
      found ? store_.set_if_absent(failure_key, encode(*found)) : store_.get(failure_key);
  if (first) note(decode(*first));
}

std::optional<Error> Watchdog::find_stuck_run() const {
  std::vector<RankProgress> ranks;
  for (int rank = 0; rank < world_size_; ++rank) {
    // A rank that has left, or has not begun to beat, is found by its silence or its broken connections.
    const std::string heartbeat = store_.get(heartbeat_key(rank)).value_or(gone);
    if (heartbeat == gone) return std::nullopt;
    ranks.push_back(RankProgress::from_text(heartbeat.substr(heartbeat.find(' ') + 1)));
    if (ranks.back().idle_seconds <= timeouts_.collective) return std::nullopt;
  }
  return find_stuck_ranks(ranks, timeouts_.collective);
}

void Watchdog::watch() {
  for (;;) {
    const Stopwatch nap;
    std::this_thread::sleep_for(period / 2);

    std::unique_lock lock(mutex_);
    if (is_handled_ || is_leaving_) return;
    // Time in which this process stood still, as after Ctrl-Z, says nothing about the others.
    if (nap.seconds() > 1) since_answer_.restart();
    if (failure_ && since_failure_.seconds() > grace) give_up_(*failure_);
    if (since_answer_.seconds() <= timeouts_.silence) continue;
    lock.unlock();
    note(silent(0, timeouts_.silence));
  }
}

void Watchdog::note(const Error& failure) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return;
  failure_ = failure;
  since_failure_.restart();
  changed_.notify_all();
}

Error Watchdog::first_failure(const Error& own) {
  std::unique_lock lock(mutex_);
  is_handled_ = true;
  const auto is_known = [&] { return failure_.has_value(); };
  // Gloo's exceptions pass for bugs. Most likely another rank is the cause.
  if (own.code() == ExitCode::bug) {
    has_suspicion_ = true;
    changed_.wait_for(lock, 3s, is_known);
  }
  // All ranks diverge together.
  const bool needs_no_rank = own.code() == ExitCode::diverged || (rank_ == 0 && own.code() != ExitCode::bug);
  to_publish_ = needs_no_rank ? own : Error(own.code(), "rank ", rank_, ": ", own.what());
  changed_.notify_all();
  changed_.wait_for(lock, 1s, is_known);
  return failure_.value_or(*to_publish_);
}

std::optional<Error> Watchdog::known_failure() {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Watchdog::sign_off() {
  std::unique_lock lock(mutex_);
  is_leaving_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, failure_ ? 3 * period : 10s, [&] { return has_left_; });
}

}  // namespace trainctl::dist
