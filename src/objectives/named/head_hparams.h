#pragma once

#include "objectives/kinds.h"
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
  std::optional<std::string> positive_class;

  void describe(Fields& f) override {
    f("target", target, "A column or an array. Default: the data's only target.", {.since = 2});
    f("objective", objective, "Default: classification or regression, as the target says.", {.since = 2});
    f("weight", weight, "Multiplies its loss.", {.min = 0, .since = 2});
    f("output", output, "The output of an exported model that it reads. Default: the one with the target's name.",
      {.since = 2});
    f("positive_class", positive_class,
      "Of two classes, the one that F1 and a threshold are for. Default: the rarer one.", {.since = 2});
    f("name", name, "Starts the names of its metrics. Default: the target's, or if heads share that, the output's.",
      {.since = 2});
  }

  const ObjectiveHparams* named_objective() const {
    return objective.entries.empty() ? nullptr
                                     : static_cast<const ObjectiveHparams*>(objective.entries[0].hparams.get());
  }
};

}  // namespace trainctl
