#include "parallel/stage_mailbox.h"

namespace trainctl {

StageMailbox::StageMailbox(StageLink link, const PipelineShape& shape, std::int64_t stage)
    : link_(link), shape_(shape), order_(message_order(shape)) {
  std::erase_if(order_, [&](const PipelineMessage& message) {
    return sender_of(message, shape) != stage && receiver_of(message, shape) != stage;
  });
}

dist::Pending StageMailbox::send(const PipelineMessage& message, const Tensors& tensors) {
  advance_to(message);
  return link_.send(tensors, receiver_of(message, shape_), tag_of(message));
}

Tensors StageMailbox::receive(const PipelineMessage& message) {
  if (const auto early = early_.extract(message)) return early.mapped()();
  advance_to(message);
  return start_receiving(message)();
}

void StageMailbox::advance_to(const PipelineMessage& message) {
  if (!link_.is_ordered()) return;
  // Each send is made as soon as it can be, so all that are passed here are messages to this stage.
  for (; order_.at(next_) != message; ++next_) early_[order_[next_]] = start_receiving(order_[next_]);
  next_ = (next_ + 1) % order_.size();
}

StageLink::Arrival StageMailbox::start_receiving(const PipelineMessage& message) const {
  return link_.receive(sender_of(message, shape_), tag_of(message));
}

/// From 1, which leaves 0 for what stages exchange outside the schedule.
std::int64_t StageMailbox::tag_of(const PipelineMessage& message) const {
  const std::int64_t pass = (message.microbatch * shape_.stages * shape_.chunks) + message.part;
  return 1 + (2 * pass) + (message.is_forward ? 1 : 0);
}

}  // namespace trainctl
