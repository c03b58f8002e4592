#include "objectives/named/multi_head_hparams.h"

#include <algorithm>

#include "base/log.h"
#include "data/target_reader.h"
#include "metrics/registry.h"
#include "objectives/named/heads.h"

namespace trainctl {
namespace {

struct MultiHeadHparams : ObjectiveHparams {
  static constexpr std::string_view key = "multi_head";
  static constexpr std::string_view summary = "Several heads, each with a target, an objective and a weight.";

  Choices<HeadHparams> heads;
  std::optional<std::string> auxiliary_loss;
  double auxiliary_weight = 1;

  void describe(Fields& f) override {
    f("heads", heads, "Default: one for each of the data's targets.",
      {.full_paths_only = true, .is_sequence = true, .implied_entry = HeadHparams::key, .since = 2});
    f("auxiliary_loss", auxiliary_loss,
      "An exported model's output to add to the heads' losses. Default: its single float with a gradient, if it has "
      "one.",
      {.since = 2});
    f("auxiliary_weight", auxiliary_weight, "Multiplies that.", {.min = 0, .since = 2});
  }

  TargetKind targets() const override { return TargetKind::named; }
  bool takes_named_outputs() const override { return true; }
  MetricList possible_metrics() const override { return own_loss_metrics(); }

  void adjust(ModelNeeds& needs) const override {
    if (heads.entries.empty()) needs.heads.emplace_back();
    for (const HeadHparams* head : heads.all()) {
      WantedTarget& wanted = needs.heads.emplace_back(head->target.value_or(""));
      wanted.output = head->output.value_or("");
      const ObjectiveHparams* objective = head->named_objective();
      if (objective == nullptr) continue;
      wanted.kind = objective->targets();
      wanted.reader = [objective](TargetRequest request) {
        request.is_named = true;
        return objective->target_reader(request);
      };
    }
  }

  void require_targets(const TargetInfo& target) const override {
    const auto suits = [](const TargetInfo& part) {
      return part.kind == TargetKind::classes || part.kind == TargetKind::values;
    };
    if (!target.each().empty() && std::ranges::all_of(target.each(), suits)) return;
    throw BadKey("", "needs classes or numbers from a table, arrays or a folder of images; change the objective");
  }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.is_default()) return of_model;
    throw BadKey(of_model.loss ? "loss" : "class_weights", "there are several heads; move this key under `objective`");
  }

  Head head(const TargetInfo& target, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    Head all;
    for (const PlannedHead& own : plan(target)) all.outputs += own.outputs();
    return all;
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    std::vector<BuiltHead> built = build_heads(plan(data.target), data, output, training_data);
    std::vector<std::size_t> trained;
    for (const BuiltHead& one : built) {
      if (one.weight > 0) trained.push_back(one.output);
    }
    const std::optional<AuxiliaryLoss> auxiliary = find_auxiliary(output.named);
    if (auxiliary) trained.push_back(auxiliary->output);
    if (trained.empty()) throw BadKey("heads", "every weight is 0, so nothing would be learnt; raise one");
    if (!output.named.empty()) require_all_trained(output, trained);
    if (auxiliary && training_data != nullptr) {
      log::info("the model's output ", output.named[auxiliary->output].name, " is added to the heads' losses");
    }
    return multi_head(std::move(built), auxiliary, output.named);
  }

  /// For a recipe that lists no heads.
  virtual HeadHparams usual_head() const { return {}; }

  std::vector<PlannedHead> plan(const TargetInfo& all) const { return plan_heads(heads, usual_head(), all); }

  std::optional<AuxiliaryLoss> find_auxiliary(const NamedOutputs& outputs) const {
    const std::vector<std::string> losses = names_of(outputs, is_loss);
    if (losses.empty() && (auxiliary_loss || auxiliary_weight != 1)) {
      throw BadKey(auxiliary_loss ? "auxiliary_loss" : "auxiliary_weight",
                   "the model returns no single float with a gradient; remove this key");
    }
    if (losses.empty() || auxiliary_weight == 0) return std::nullopt;
    if (auxiliary_loss) return AuxiliaryLoss{loss_named(outputs, *auxiliary_loss, "auxiliary_loss"), auxiliary_weight};
    // One that is computed from the targets may well be the heads' loss again.
    const std::optional<std::size_t> total = total_loss(outputs);
    if (total && !outputs[*total].depends_on_targets) return AuxiliaryLoss{*total, auxiliary_weight};
    throw BadKey("", "returns ", join(losses, ", "), " with a gradient; name the one to add to the heads' losses in ",
                 "multi_head.auxiliary_loss, or set auxiliary_weight: 0");
  }
};

struct HeadForEachTarget final : MultiHeadHparams {
  HeadHparams head_keys;

  HeadHparams usual_head() const override { return head_keys; }
};

}  // namespace

Kind objectives::multi_head() { return kind<MultiHeadHparams>(); }

std::shared_ptr<const ObjectiveHparams> head_for_each_target(const Selection::Entry& objective) {
  auto all = std::make_shared<HeadForEachTarget>();
  all->head_keys.objective.entries = {objective};
  return all;
}

}  // namespace trainctl
