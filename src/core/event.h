#pragma once

#include <cstdint>

namespace trainctl {

/// The points of the loop at which hooks run. docs/architecture.md shows their order.
enum class Event : std::uint8_t {
  init,
  fit_start,
  before_dataloader,
  epoch_start,
  after_dataloader,
  batch_start,
  before_train_batch,
  before_forward,
  after_forward,
  before_loss,
  after_loss,
  before_backward,
  after_backward,
  after_train_batch,
  batch_end,
  batch_checkpoint,
  epoch_end,
  epoch_checkpoint,
  fit_end,
  eval_start,
  eval_batch_start,
  eval_before_forward,
  eval_after_forward,
  eval_batch_end,
  eval_end,
};

/// Whether the event closes a phase. Algorithms run in reverse order there, so that their effects nest.
constexpr bool is_closing(Event event) {
  using enum Event;
  return event == after_forward || event == after_loss || event == after_backward || event == after_train_batch ||
         event == batch_end || event == epoch_end || event == fit_end || event == eval_after_forward ||
         event == eval_batch_end || event == eval_end;
}

}  // namespace trainctl
