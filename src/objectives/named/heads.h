#pragma once

#include "objectives/kinds.h"
#include "objectives/named/multi_head.h"
#include "objectives/objective_hparams.h"

namespace trainctl {

/// The objectives that a head can have.
struct HeadObjectives {
  static const Registry& registry() {
    static const Registry all{
        .kinds = {objectives::classification(), objectives::regression(), objectives::multi_label()}};
    return all;
  }
};

struct HeadHparams final : Hparams {
  static constexpr std::string_view key = "head";
  static constexpr std::string_view summary = "A target, with the objective that learns it.";

  static const Registry& registry() {
    static const Registry heads{.kinds = {kind<HeadHparams>()}};
    return heads;
  }

  std::optional<std::string> target;
  Choice<HeadObjectives> objective;
  double weight = 1;
  std::optional<std::string> output;
  std::optional<std::string> name;

  void describe(Fields& f) override {
    f("target", target, "A column or an array. Default: the data's only target.", {.since = 2});
    f("objective", objective, "Default: classification or regression, as the target says.", {.since = 2});
    f("weight", weight, "Multiplies its loss.", {.min = 0, .since = 2});
    f("output", output, "The output of an exported model that it reads. Default: the one with the target's name.",
      {.since = 2});
    f("name", name, "Starts the names of its metrics. Default: the target's, or if heads share that, the output's.",
      {.since = 2});
  }

  const ObjectiveHparams* named_objective() const {
    return objective.entries.empty() ? nullptr
                                     : static_cast<const ObjectiveHparams*>(objective.entries[0].hparams.get());
  }
};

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
