#pragma once

#include <optional>

#include "core/device.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// Reads each step's loss, judges it, and publishes the step's record. On the CPU that happens at once. A GPU is not
/// waited for: its step is judged when the next one's forward pass has been queued, or when the loop needs the outcome.
class StepAccounts {
 public:
  StepAccounts(State& state, Hooks& hooks) : state_(state), hooks_(hooks) {}

  /// For each time that the step computes its gradients. The first loss is the one that is logged.
  void note_pass(const Tensor& loss, const Tensor& norm);
  /// Whether something in those passes is not finite.
  Tensor has_overflowed() const;
  /// After the optimizer's step.
  void close();
  /// After the clock has moved and the hooks have added to the record.
  void publish();
  /// Judges and publishes the last step, if that is still to do. Throws if the run has diverged.
  void catch_up();

 private:
  struct Entry {
    Clock start;
    Clock end;
    double lr = 0;
    std::optional<LateNumbers> numbers;  ///< Until it is judged.
    Metrics record;
  };

  void judge(Entry& entry);

  State& state_;
  Hooks& hooks_;
  Tensor loss_;
  Tensor norms_;
  std::optional<Entry> last_;
};

}  // namespace trainctl
