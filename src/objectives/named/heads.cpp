#include "objectives/named/heads.h"

#include <algorithm>

#include "base/error.h"
#include "core/dataset.h"
#include "io/tabular/name_index.h"

namespace trainctl {
namespace {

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

std::int64_t positive_class_for(const PlannedHead& head) {
  const TargetInfo& target = head.target;
  if (target.num_classes != 2) {
    throw BadKey("heads", head.target_name(), " does not have two classes; remove positive_class");
  }
  for (const std::int64_t label : {0, 1}) {
    if (target.name_of(label) == head.keys.positive_class) return label;
  }
  throw BadKey("heads", "positive_class is no class of ", head.target_name(), "; choose from ", target.name_of(0), ", ",
               target.name_of(1));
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

}  // namespace

std::vector<PlannedHead> plan_heads(const Choices<HeadHparams>& heads, const HeadHparams& usual,
                                    const TargetInfo& all) {
  std::vector<PlannedHead> planned;
  for (const HeadHparams* head : heads.all()) planned.push_back({*head, part_for(*head, all)});
  for (std::size_t part = 0; part < all.each().size(); ++part) {
    if (heads.entries.empty()) planned.push_back({usual, part});
    if (std::ranges::count(planned, part, &PlannedHead::part) > 0) continue;
    throw BadKey("heads", "none is for the target ", all.each()[part].column(), "; add one, or remove that target");
  }
  // A checkpoint keeps the order of its targets, so a recipe may list the heads in another.
  std::ranges::stable_sort(planned, {}, &PlannedHead::part);
  for (PlannedHead& head : planned) {
    head.target = all.each()[head.part];
    if (head.keys.positive_class) head.target.notation["positive_class"] = cat(positive_class_for(head));
    head.objective = head.keys.named_objective();
    if (head.objective == nullptr) head.objective = &ObjectiveChoice({}, std::nullopt).for_targets(head.target);
    if (head.objective->targets() == head.target.kind) continue;
    if (std::ranges::count(planned, head.part, &PlannedHead::part) > 1) {
      throw BadKey("heads", head.target_name(),
                   " cannot be both classes and numbers; give the data a copy of it for one head");
    }
    throw BadKey("heads", "the objective does not suit ", head.target_name(), ", which holds ",
                 head.target.has_classes() ? "classes" : "numbers", "; change it, or the data's task");
  }
  return planned;
}

std::vector<BuiltHead> build_heads(const std::vector<PlannedHead>& planned, const DataInfo& data,
                                   const ModelOutput& model, const Dataset* training_data) {
  std::vector<BuiltHead> built = place_heads(planned, model);
  for (std::size_t i = 0; i < built.size(); ++i) {
    built[i].name = name_for(planned[i], planned);
    if (std::ranges::count(built, built[i].name, &BuiltHead::name) > 1) {
      throw BadKey("heads", "two are called ", built[i].name, "; give each a `name`");
    }
    build_objectives(planned[i], data, training_data, built[i]);
  }
  return built;
}

}  // namespace trainctl
