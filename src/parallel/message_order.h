#pragma once

#include <compare>

#include "parallel/pipeline_order.h"

namespace trainctl {

/// The activations, or their gradients, that a part of the model gets for a microbatch.
struct PipelineMessage {
  bool is_forward;
  std::int64_t part;
  std::int64_t microbatch;

  auto operator<=>(const PipelineMessage&) const = default;
};

std::int64_t sender_of(const PipelineMessage& message, const PipelineShape& shape);
std::int64_t receiver_of(const PipelineMessage& message, const PipelineShape& shape);

/// All messages of a step, in an order that cannot deadlock if every stage sends and receives its own in that order.
std::vector<PipelineMessage> message_order(const PipelineShape& shape);

}  // namespace trainctl
