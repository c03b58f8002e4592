#include "objectives/multi_head_hparams.h"

#include <algorithm>

#include "base/log.h"
#include "config/checker.h"
#include "core/dataset.h"
#include "data/target_reader.h"
#include "io/tabular/name_index.h"
#include "metrics/registry.h"
#include "objectives/kinds.h"
#include "objectives/multi_head.h"

namespace trainctl {
namespace {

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

/// The training data with one part of its targets for its labels, as class weights count them.
class LabelsOfPart final : public Dataset {
 public:
  LabelsOfPart(const Dataset& data, std::size_t part) : data_(data), part_(part) {}

  std::int64_t size() const override { return data_.size(); }
  const DataInfo& info() const override { return data_.info(); }
  DataIdentity identify() const override { return data_.identify(); }
  std::int64_t label(std::int64_t index) const override { return data_.label_in(part_, index); }
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    return data_.gather(indices, augmentation);
  }

 private:
  const Dataset& data_;
  std::size_t part_;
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

std::size_t part_for(const HeadHparams& head, const TargetInfo& all) {
  if (!head.target && all.each().size() == 1) return 0;
  const std::vector<std::string> names =
      all.columns.empty() && !all.is_named() ? std::vector<std::string>{"label"} : all.columns;
  if (const auto part = head.target ? NameIndex(names).find(*head.target) : std::nullopt;
      part && *part < all.each().size()) {
    return *part;
  }
  throw BadKey("heads", head.target ? "the data has no target " + *head.target : "a head has no target",
               "; choose from ", few_of(names, 50));
}

/// The output that is named so, or else nothing if the heads are to share the model's only one.
std::optional<std::size_t> output_for(const PlannedHead& head, const NamedOutputs& outputs) {
  if (head.keys.output) {
    if (outputs.empty()) throw BadKey("heads", "only an exported model has outputs with names; remove `output`");
    return output_named(outputs, *head.keys.output, "heads");
  }
  if (const auto place = NameIndex(names_of(outputs)).find(head.target_name())) return place;
  const std::vector<std::string> rows = names_of(outputs, [](const NamedOutput& one) { return one.shape.has_value(); });
  if (outputs.empty() || rows.size() == 1) return std::nullopt;
  throw BadKey("", "returns no ", head.target_name(), " for the head of that target; in multi_head.heads, give it an ",
               "`output` among ", few_of(names_of(outputs), 50));
}

void require_scores(const PlannedHead& head, const NamedOutput& output, const ModelOutput& model) {
  if (!output.shape || !output.is_float) {
    throw BadKey("", "its output ", output.name, " is not floats with a row for each sample; give the head another");
  }
  if (output.depends_on_targets && !model.may_predict_from_targets) {
    throw BadKey("", "computes ", output.name,
                 " from the targets in evaluation mode, so its scores would be too good; ",
                 "use them only if self.training, or set accept: targets_in_output");
  }
  const bool takes_logits = head.target.has_classes() || head.loss().loss == Loss::binary_cross_entropy;
  if (takes_logits && !output.normalisation.empty()) {
    throw BadKey("", "its output ", output.name, " ends in a ", output.normalisation,
                 ", and the head would apply another; return the scores before it");
  }
}

/// Gives each head its part of the model's outputs.
std::vector<BuiltHead> place_heads(const std::vector<PlannedHead>& planned, const ModelOutput& model) {
  const auto first_rows =
      std::ranges::find_if(model.named, [](const NamedOutput& one) { return one.shape.has_value(); });
  const auto shared = static_cast<std::size_t>(first_rows - model.named.begin());
  std::vector<BuiltHead> built;
  std::int64_t taken = 0;
  for (const PlannedHead& head : planned) {
    const std::optional<std::size_t> own = output_for(head, model.named);
    BuiltHead& one = built.emplace_back("", head.target, head.keys.weight, own.value_or(shared));
    if (!model.named.empty()) require_scores(head, model.named[one.output], model);
    const std::vector<std::int64_t> whole = model.named.empty() ? model.shape : model.named[one.output].shape.value();
    if (own || planned.size() == 1) {
      one.shape = whole;
      continue;
    }
    one.shape = {head.outputs()};
    one.first = std::exchange(taken, taken + head.outputs());
    if (built.size() == planned.size() && taken != c10::multiply_integers(whole)) {
      throw BadKey("", "gives ", shape_text(whole), " for a sample, but the heads need ", taken,
                   " numbers side by side; change its last layers, or return an output for each");
    }
  }
  const auto is_shared = [](const BuiltHead& head) { return head.first.has_value(); };
  if (taken > 0 && !std::ranges::all_of(built, is_shared)) {
    throw BadKey("", "returns an output for some heads, but not for all; choose for each from ",
                 few_of(names_of(model.named), 50));
  }
  return built;
}

std::string name_for(const PlannedHead& head, const std::vector<PlannedHead>& all) {
  const bool shares_target = std::ranges::count(all, head.part, &PlannedHead::part) > 1;
  return head.keys.name.value_or(shares_target ? head.keys.output.value_or(head.target_name()) : head.target_name());
}

void build_objectives(const PlannedHead& head, DataInfo data, const Dataset* training_data, BuiltHead& built) {
  data.target = head.target;
  const ModelOutput output{.shape = built.shape, .loss = head.loss()};
  try {
    built.measured = head.objective->build(data, output, nullptr);
    const auto labels = training_data != nullptr ? std::make_unique<LabelsOfPart>(*training_data, head.part) : nullptr;
    built.trained = head.objective->build(data, output, labels.get());
  } catch (const BadKey& error) {
    throw BadKey("", "for the head ", built.name, ", ", error.path().empty() ? "it " : error.path() + ": ",
                 error.cause());
  }
}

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
    const std::vector<PlannedHead> planned = plan(data.target);
    std::vector<BuiltHead> built = place_heads(planned, output);
    std::vector<std::size_t> trained;
    for (std::size_t i = 0; i < built.size(); ++i) {
      built[i].name = name_for(planned[i], planned);
      if (std::ranges::count(built, built[i].name, &BuiltHead::name) > 1) {
        throw BadKey("heads", "two are called ", built[i].name, "; give each a `name`");
      }
      build_objectives(planned[i], data, training_data, built[i]);
      if (built[i].weight > 0) trained.push_back(built[i].output);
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

  std::vector<PlannedHead> plan(const TargetInfo& all) const {
    std::vector<PlannedHead> planned;
    for (const HeadHparams* head : heads.all()) planned.push_back({*head, part_for(*head, all)});
    for (std::size_t part = 0; part < all.each().size(); ++part) {
      if (heads.entries.empty()) planned.push_back({usual_head(), part});
      if (std::ranges::count(planned, part, &PlannedHead::part) > 0) continue;
      throw BadKey("heads", "none is for the target ", all.each()[part].column(), "; add one, or remove that target");
    }
    for (PlannedHead& head : planned) {
      head.target = all.each()[head.part];
      head.objective = head.keys.named_objective();
      if (head.objective == nullptr) head.objective = &ObjectiveChoice({}, std::nullopt).for_targets(head.target);
      if (head.objective->targets() == head.target.kind) continue;
      throw BadKey("heads", "the objective does not suit ", head.target_name(), ", which holds ",
                   head.target.has_classes() ? "classes" : "numbers", "; change it, or the data's task");
    }
    return planned;
  }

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
