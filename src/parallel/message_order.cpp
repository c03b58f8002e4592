// NCCL has no tags, and a send holds up its communicator's stream until it is received. In 1F1B, neighbours send to
// each other at the same moment, so each would wait for the other. A communicator for each direction does not mend
// that: CUDA waits for all streams when it frees memory or first loads a kernel, and the deadlock is back.
//
// So all stages follow one order of all messages. The earliest that is not yet delivered is then the next of both its
// sender and its receiver, and depends only on earlier ones, so it gets through even if every transfer blocks the host.
// The order is that in which the messages would be made if a backward pass took twice as long as a forward pass, so
// that a stage seldom waits for one that it does not need yet.

#include "parallel/message_order.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace trainctl {

std::int64_t sender_of(const PipelineMessage& message, const PipelineShape& shape) {
  return (message.part + (message.is_forward ? -1 : 1)) % shape.stages;
}

std::int64_t receiver_of(const PipelineMessage& message, const PipelineShape& shape) {
  return message.part % shape.stages;
}

std::vector<PipelineMessage> message_order(const PipelineShape& shape) {
  struct Stage {
    std::vector<PipelineTask> tasks;
    std::size_t done = 0;
    std::int64_t time = 0;
  };
  std::vector<Stage> stages;
  while (std::ssize(stages) < shape.stages) stages.push_back({pipeline_order(shape, std::ssize(stages))});
  const std::int64_t last_part = (shape.stages * shape.chunks) - 1;
  std::map<PipelineMessage, std::int64_t> made_at;

  const auto run_next_task = [&](std::int64_t number) {
    Stage& stage = stages[static_cast<std::size_t>(number)];
    if (stage.done == stage.tasks.size()) return false;
    const auto [is_forward, chunk, microbatch] = stage.tasks[stage.done];
    const std::int64_t part = (chunk * shape.stages) + number;
    if (part != (is_forward ? 0 : last_part)) {
      const auto input = made_at.find({is_forward, part, microbatch});
      if (input == made_at.end()) return false;
      stage.time = std::max(stage.time, input->second);
    }
    stage.time += is_forward ? 1 : 2;
    if (part != (is_forward ? last_part : 0)) {
      made_at[{is_forward, part + (is_forward ? 1 : -1), microbatch}] = stage.time;
    }
    ++stage.done;
    return true;
  };
  for (bool has_run = true; has_run;) {
    has_run = false;
    for (std::int64_t stage = 0; stage < shape.stages; ++stage) has_run |= run_next_task(stage);
  }

  std::vector<PipelineMessage> order;
  order.reserve(made_at.size());
  for (const auto& [message, time] : made_at) order.push_back(message);
  // Of those made at one time, even stages send first, so that transfers run side by side and not in a chain.
  std::ranges::sort(order, {}, [&](const PipelineMessage& message) {
    const std::int64_t sender = sender_of(message, shape);
    return std::tuple(made_at.at(message), sender % 2, sender);
  });
  return order;
}

}  // namespace trainctl
