#include "train/step_accounts.h"

#include <cmath>

#include "base/error.h"
#include "base/log.h"

namespace trainctl {

void StepAccounts::note_pass(const Tensor& loss, const Tensor& norm) {
  norms_ = loss_.defined() ? norms_.add(loss).add(norm) : norm;
  if (!loss_.defined()) loss_ = loss;
}

Tensor StepAccounts::has_overflowed() const { return loss_.add(norms_).isfinite().logical_not(); }

void StepAccounts::close() {
  Entry& entry = last_.emplace(state_.clock, state_.clock, state_.lr, LateNumbers({std::exchange(loss_, {}), norms_}));
  if (state_.model.device.is_cpu()) judge(entry);
}

void StepAccounts::publish() {
  Entry& entry = last_.value();
  entry.end = state_.clock;
  std::ranges::move(std::exchange(hooks_.output().record, {}), std::back_inserter(entry.record));
  if (state_.model.device.is_cpu()) catch_up();
}

void StepAccounts::catch_up() {
  if (!last_) return;
  Entry entry = std::exchange(last_, std::nullopt).value();
  judge(entry);
  hooks_.publish(LogLevel::batch, entry.end, entry.record);
}

void StepAccounts::judge(Entry& entry) {
  if (!entry.numbers) return;
  const std::vector<double> numbers = std::exchange(entry.numbers, std::nullopt).value().get();
  const double loss = numbers[0];
  state_.loss = loss;
  const bool is_finite = std::isfinite(loss + numbers[1]);
  Metrics own = {{"loss/train", loss}, {"lr", entry.lr}};

  std::optional<LossScaler>& scaler = state_.loss_scaler;
  if (scaler) own.emplace_back("trainer/loss_scale", scaler->scale);
  const bool can_go_on = scaler ? scaler->update(!is_finite, std::isfinite(loss)) : is_finite;
  if (!can_go_on) {
    state_.clock = entry.start;
    const char* culprit = std::isfinite(loss) ? "gradient" : "loss";
    throw Error(ExitCode::diverged, "step ", entry.start.batch + 1, ": the ", culprit, " is not finite",
                scaler ? ", and skipping steps has not helped; use bf16, " : "; ",
                "lower optimizer.lr, add a warm-up, or set grad_clip_norm");
  }
  if (scaler) {
    const auto skipped = static_cast<double>(scaler->skipped_steps);
    state_.metrics["trainer/skipped_steps"] = skipped;
    own.emplace_back("trainer/skipped_steps", skipped);
  }
  if (!is_finite) {
    log::debug("step ", entry.start.batch + 1, ": fp16 overflowed, so it is skipped");
    state_.optimizer->uncount_step();
  }

  state_.metrics["loss/train"] = loss;
  for (LossTotal* total : {&state_.losses, &state_.epoch_losses}) {
    if (std::isfinite(loss)) *total = {.sum = total->sum + loss, .steps = total->steps + 1};
  }
  entry.record.insert(entry.record.begin(), own.begin(), own.end());
}

}  // namespace trainctl
