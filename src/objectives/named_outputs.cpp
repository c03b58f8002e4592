#include "objectives/named_outputs.h"

#include <algorithm>

#include "base/error.h"
#include "metrics/registry.h"
#include "objectives/predictions.h"

namespace trainctl {

std::vector<std::string> names_of(const NamedOutputs& outputs,
                                  const std::function<bool(const NamedOutput&)>& is_wanted) {
  std::vector<std::string> names;
  for (const NamedOutput& output : outputs) {
    if (!is_wanted || is_wanted(output)) names.push_back(output.name);
  }
  return names;
}

std::size_t output_named(const NamedOutputs& outputs, const std::string& name, const std::string& key) {
  const auto found = std::ranges::find(outputs, name, &NamedOutput::name);
  if (found != outputs.end()) return static_cast<std::size_t>(found - outputs.begin());
  throw BadKey(key, "the model returns no ", name, "; choose from ", few_of(names_of(outputs), 50));
}

bool is_loss(const NamedOutput& output) { return output.is_scalar && output.has_gradient; }

std::size_t loss_named(const NamedOutputs& outputs, const std::string& name, const std::string& key) {
  const std::size_t place = output_named(outputs, name, key);
  if (is_loss(outputs[place])) return place;
  throw BadKey(key, "the model's output ", name,
               outputs[place].is_scalar ? " has no gradient; return it without detach() or item()"
                                        : " is not a single number; return its mean()");
}

std::optional<std::size_t> total_loss(const NamedOutputs& outputs) {
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    bool is_total = is_loss(outputs[place]);
    for (std::size_t other = 0; other < outputs.size(); ++other) {
      is_total = is_total && (!is_loss(outputs[other]) || outputs[place].terms.contains(other));
    }
    if (is_total) return place;
  }
  return std::nullopt;
}

void require_all_trained(const ModelOutput& model, const std::vector<std::size_t>& trained) {
  if (model.may_leave_outputs_untrained) return;
  std::set<std::string> reached;
  for (const std::size_t place : trained) reached.merge(std::set(model.named[place].weights));
  for (const NamedOutput& output : model.named) {
    std::vector<std::string> idle;
    std::ranges::set_difference(output.weights, reached, std::back_inserter(idle));
    if (idle.empty()) continue;
    throw BadKey("", "no loss reaches its output ", output.name, ", so ", few_of(idle),
                 " would never be trained; give it a loss, or set accept: unused_outputs");
  }
}

void refuse_transform(const TargetInfo& target) {
  for (const TargetInfo& part : target.each()) {
    if (part.transform == TargetTransform::identity) continue;
    throw BadKey("", "its own loss gets ", part.column(),
                 " as it is; take the logarithm in forward, and remove the data's target_transform");
  }
}

ReturnedScalars::ReturnedScalars(const NamedOutputs& outputs, std::size_t first_part,
                                 std::optional<std::size_t> left_out) {
  for (std::size_t place = 0; place < outputs.size(); ++place) {
    if (!outputs[place].is_scalar || place == left_out) continue;
    // These two are the names of what a run is trained on, and of how many samples were scored.
    const std::string& name = outputs[place].name;
    const bool is_taken = is_among(lower(name), {"loss", "samples"});
    metrics_.add(*own_loss_metrics().front(), is_taken ? "returned_" + name : name, first_part + places_.size());
    places_.push_back(place);
  }
}

Tensors ReturnedScalars::values(const Tensors& outputs) const {
  Tensors values;
  for (const std::size_t place : places_) values.push_back(outputs[place]);
  return values;
}

void ReturnedScalars::score(const Tensors& outputs, const Batch& batch, Scored& scored) const {
  const auto count = static_cast<double>(batch.size());
  for (const Tensor& value : values(outputs)) {
    scored.parts.push_back({.count = count, .own_loss = value.item<double>() * count, .own_count = count});
  }
}

PredictedColumn output_column(const NamedOutputs& outputs, std::size_t place, const Tensors& values, bool as_array) {
  const NamedOutput& output = outputs[place];
  if (!output.shape || output.depends_on_targets) {
    const std::vector<std::string> others =
        names_of(outputs, [](const NamedOutput& one) { return one.shape && !one.depends_on_targets; });
    throw BadKey(
        "output", output.name,
        output.shape ? " is computed from the targets, which predict does not have" : " has no row for each sample",
        others.empty() ? "; make forward return its predictions too" : "; choose from " + few_of(others, 50));
  }
  const std::string name = "prediction_" + output.name;
  const Tensor flat = values.empty() ? Tensor() : values[place].cpu().flatten();
  if (output.shape->empty() && !as_array) {
    const PredictedColumn::Numbers numbers = flat.defined() ? numbers_in(flat) : PredictedColumn::Numbers();
    if (output.is_float) return {name, numbers};
    return {name, PredictedColumn::Integers(numbers.begin(), numbers.end())};
  }
  PredictedColumn::Vectors vectors{.width = static_cast<std::size_t>(c10::multiply_integers(*output.shape)),
                                   .shape = output.shape};
  if (flat.defined()) {
    const Tensor dense = flat.to(at::kFloat).contiguous();
    vectors.values.assign(dense.const_data_ptr<float>(), dense.const_data_ptr<float>() + dense.numel());
  }
  return {name, std::move(vectors)};
}

}  // namespace trainctl
