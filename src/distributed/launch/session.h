#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "distributed/launch/placement.h"

namespace trainctl::dist {

class Group;

struct SessionOptions {
  /// Seconds of silence after which a rank counts as lost. If it is given, it also limits the wait at the start.
  std::optional<double> timeout;
  /// Seconds for which ranks may wait in a collective while none works.
  double collective_timeout = 300;
  std::string accelerator = "cpu";
  bool is_deterministic = false;  ///< Whether sums between GPUs must repeat exactly.
  /// Tells the user of a failure, when the code that runs cannot.
  std::function<void(const Error&)> report = [](const Error& /*error*/) {};
};

inline constexpr double default_timeout = 15;

/// This process's membership of a run's ranks, for as long as it lives. With one rank it does nothing.
class Session {
 public:
  /// Returns when all ranks have come.
  Session(const Placement& place, const SessionOptions& options);
  Session(Session&&) = delete;
  ~Session();
};

/// Outside a session, that of a process on its own.
const Placement& placement();

/// All ranks.
const Group& world();
/// The group of these ranks, which must include this one. All ranks make the call together, each for its own group.
Group group_of(const std::vector<int>& ranks);

/// What to report after failing with `own`: the first failure among all ranks. It brings the others to an end.
Error first_failure(const Error& own);

/// A barrier that only rank 0 waits at, for one thread beside the main one. Each call needs a new name.
void barrier_at_rank0(const std::string& name);

/// This process's share of the cores, if it has to share them.
std::optional<int> share_of_cores();

}  // namespace trainctl::dist
