#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "config/checker.h"
#include "config/fields.h"
#include "core/direction.h"
#include "core/run_info.h"

namespace trainctl {

class Callback;

/// What a callback is told about its run, beyond the State.
struct CallbackSite {
  RunInfo run;
  std::vector<std::string> metrics;  ///< The names that evaluation gives.
  std::int64_t eval_samples = 0;     ///< Of all evaluators.
  std::int64_t evaluators = 0;
  bool has_gpu = false;

  // These are unset under `eval`.
  std::int64_t seed = 0;
  std::int64_t batch_size = 0;
  std::int64_t microbatches = 0;
  std::string optimizer;  ///< Its key, or `sam`.
  /// The rate of each group of parameters in the step that starts then. The optimizer's own comes first.
  std::function<std::vector<double>(const Clock&)> rates;
};

struct CallbackHparams : Hparams {
  static const Registry& registry();

  std::int64_t priority = 10;

  void describe(Fields& f) final {
    describe_own(f);
    f("priority", priority, "Callbacks run from the lowest to the highest, and equal ones in the order written.");
  }
  virtual void describe_own(Fields& /*f*/) {}

  /// Throws BadValue if the callback cannot work when evaluation gives at most these.
  virtual void check_metrics(const std::vector<std::string>& /*metrics*/) const {}
  /// Throws BadValue too.
  virtual std::unique_ptr<Callback> build(const CallbackSite& site) const = 0;

  /// Whether it writes files or runs programs, which `--dry-run` must not.
  virtual bool acts_outside() const { return false; }
  virtual bool may_stop_run() const { return false; }
  /// The metric that it ends the run by, as it is written.
  virtual std::optional<Goal> goal() const { return std::nullopt; }
  virtual bool watches_evaluation() const { return false; }
};

inline const CallbackHparams& callback_of(const Selection::Entry& entry) {
  return static_cast<const CallbackHparams&>(*entry.hparams);
}

}  // namespace trainctl
