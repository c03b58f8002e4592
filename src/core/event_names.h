#pragma once

#include <array>
#include <string_view>

#include "core/event.h"

namespace trainctl {

inline constexpr std::array<std::string_view, 25> event_names = {"init",
                                                                 "fit_start",
                                                                 "before_dataloader",
                                                                 "epoch_start",
                                                                 "after_dataloader",
                                                                 "batch_start",
                                                                 "before_train_batch",
                                                                 "before_forward",
                                                                 "after_forward",
                                                                 "before_loss",
                                                                 "after_loss",
                                                                 "before_backward",
                                                                 "after_backward",
                                                                 "after_train_batch",
                                                                 "batch_end",
                                                                 "batch_checkpoint",
                                                                 "epoch_end",
                                                                 "epoch_checkpoint",
                                                                 "fit_end",
                                                                 "eval_start",
                                                                 "eval_batch_start",
                                                                 "eval_before_forward",
                                                                 "eval_after_forward",
                                                                 "eval_batch_end",
                                                                 "eval_end"};
static_assert(event_names.size() == static_cast<std::size_t>(Event::eval_end) + 1);

inline std::string_view name_of(Event event) { return event_names.at(static_cast<std::size_t>(event)); }

}  // namespace trainctl
