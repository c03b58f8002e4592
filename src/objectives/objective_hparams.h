#pragma once

#include <optional>

#include "core/model_needs.h"
#include "core/objective_factory.h"
#include "metrics/metric.h"

namespace trainctl {

struct ObjectiveHparams : ObjectiveFactory {
  static const Registry& registry();

  /// What it learns. Data that could give several kinds is asked for this one.
  virtual TargetKind targets() const = 0;
  /// Whether it takes whatever the data gives instead, and decides in `build`.
  virtual bool follows_data() const { return targets() == TargetKind::named; }
  /// Whether it applies to each of several targets.
  virtual bool can_be_head() const { return false; }
  /// The checkpoint or Hub id of a frozen model that it learns from. Empty for none.
  virtual std::string teacher_source() const { return ""; }
  /// Tells the data what its own keys ask for.
  virtual void adjust(ModelNeeds& /*needs*/) const {}
  /// Throws BadKey if targets of that kind are still not its own.
  virtual void require_targets(const TargetInfo& /*target*/) const {}
  /// Every metric that it can give for some data.
  virtual MetricList possible_metrics() const = 0;
  /// For targets that a table would not read on its own. Null if there are none, or if the objective is not named and
  /// the columns do not look like its own.
  virtual std::shared_ptr<const TargetReader> target_reader(const TargetRequest& /*request*/) const { return nullptr; }
};

/// The objective of a run: the one that its recipe names, or else the one that its data and its model call for.
class ObjectiveChoice {
 public:
  /// `named` must outlive this. `of_model` is what the key of a language model, or of the data, stands for.
  ObjectiveChoice(const Choice<ObjectiveHparams>& named, std::optional<TargetKind> of_model);

  /// Tells data that is still to be opened what is wanted of it.
  void adjust(ModelNeeds& needs) const;
  /// Before the data is known: those that it may turn out to be.
  std::vector<const ObjectiveHparams*> candidates() const;
  /// Throws BadKey if the one that is named does not take these targets.
  const ObjectiveHparams& for_targets(const TargetInfo& target) const;
  std::string key_for(const TargetInfo& target) const;

 private:
  const Selection::Entry& entry_for(const TargetInfo& target) const;

  std::vector<Selection::Entry> entries_;
  bool is_named_;
  bool is_the_models_ = false;
  std::shared_ptr<const ObjectiveHparams> for_each_target_;  ///< If the one that is named can be a head.
};

}  // namespace trainctl
