#pragma once

#include "objectives/named/head_hparams.h"
#include "objectives/named/multi_head.h"

namespace trainctl {

/// A head with its target and its objective found.
struct PlannedHead {
  HeadHparams keys;
  std::size_t part = 0;
  TargetInfo target;
  const ObjectiveHparams* objective = nullptr;

  std::string target_name() const { return target.columns.empty() ? "label" : target.column(); }
  LossSettings loss() const { return objective->loss_settings({}); }
  std::int64_t outputs() const { return objective->head(target, loss(), target.num_classes).outputs; }
};

/// Without `heads`, each target gets the `usual` one. Both throw BadKey.
std::vector<PlannedHead> plan_heads(const Choices<HeadHparams>& heads, const HeadHparams& usual, const TargetInfo& all);
std::vector<BuiltHead> build_heads(const std::vector<PlannedHead>& planned, const DataInfo& data,
                                   const ModelOutput& model, const Dataset* training_data);

}  // namespace trainctl
