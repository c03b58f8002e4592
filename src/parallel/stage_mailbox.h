#pragma once

#include <map>

#include "parallel/message_order.h"
#include "parallel/stage_link.h"

namespace trainctl {

/// One stage's messages in training. Over NCCL it keeps to `message_order`, by receiving some before they are needed.
class StageMailbox {
 public:
  StageMailbox(StageLink link, const PipelineShape& shape, std::int64_t stage);

  [[nodiscard]] dist::Pending send(const PipelineMessage& message, const Tensors& tensors);
  Tensors receive(const PipelineMessage& message);

 private:
  /// Starts to receive what comes before this message and is not yet under way.
  void advance_to(const PipelineMessage& message);
  StageLink::Arrival start_receiving(const PipelineMessage& message) const;
  std::int64_t tag_of(const PipelineMessage& message) const;

  StageLink link_;
  PipelineShape shape_;
  std::vector<PipelineMessage> order_;  ///< Those that this stage sends or receives in each step.
  std::size_t next_ = 0;
  std::map<PipelineMessage, StageLink::Arrival> early_;
};

}  // namespace trainctl
