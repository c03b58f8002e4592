#include "data/arrays/tensors.h"

#include <c10/util/accumulate.h>

#include <numeric>

#include "data/arrays/array_dataset.h"
#include "data/wanted_targets.h"

namespace trainctl {

namespace {

using Names = std::vector<std::string>;

bool has_array(const ArrayFile& file, const std::string& name) { return std::ranges::count(file.names(), name) > 0; }

/// `name`, unless the file lacks it and has one that is named as targets usually are.
std::string usual_target(const ArrayFile& file, std::string name) {
  for (const char* usual : {"labels", "y", "arr_1"}) {
    if (!has_array(file, name) && has_array(file, usual)) name = usual;
  }
  return name;
}

Names input_names(const ArrayFile& file, const DataInfo* fitted, const Names& targets) {
  Names names;
  if (fitted != nullptr) std::ranges::transform(fitted->inputs, std::back_inserter(names), &TensorInput::name);
  if (names.size() > 1) return names;
  if (!file.named_array().empty()) return {file.named_array()};
  if (names.empty()) names = {"inputs"};
  Names others = file.names();
  for (const std::string& target : targets) std::erase(others, target);
  if (targets.empty() && others.size() > 1) std::erase(others, usual_target(file, "targets"));
  return others.size() == 1 ? others : names;
}

/// The arrays that have the names of the model's inputs. Empty if an only input has another name.
Names inputs_by_name(const ArrayFile& file, const ModelNeeds& needs, const Names& targets) {
  Names names;
  for (const WantedInput& input : needs.inputs) {
    if (gets_a_target(input, targets, needs)) continue;
    if (has_array(file, input.name) || (!input.is_optional && !input.is_target)) names.push_back(input.name);
  }
  for (const std::string& name : names) {
    if (has_array(file, name)) continue;
    if (names.size() == 1) return {};
    throw BadKey("", "has no array for the model's input ", name, "; in the model's `inputs`, give it one of ",
                 few_of(file.names(), 50));
  }
  return names;
}

Names targets_by_name(const ArrayFile& file, const ModelNeeds& needs, const Names& written) {
  Names names = with_targets_of_heads(written, needs);
  if (!needs.takes_named_targets) return names;
  for (const WantedInput& input : needs.inputs) {
    const bool is_new = std::ranges::count(names, input.name) == 0;
    if (written.empty() && input.is_target && is_new && has_array(file, input.name)) names.push_back(input.name);
  }
  if (names.empty() && wants_unnamed_target(needs)) names = {usual_target(file, "targets")};
  return names;
}

/// Reads the inputs as the model did, if there is one, and otherwise describes them in `info`.
std::vector<SampleArray> open_inputs(const ArrayFile& file, const fs::path& path, const std::vector<std::string>& names,
                                     bool is_fitted, DataInfo& info) {
  std::vector<SampleArray> arrays;
  for (const std::string& name : names) {
    SampleArray& array = arrays.emplace_back(file.array(name), cat(path, ": ", name));
    if (is_fitted) continue;
    array.require_float32_suffices();
    TensorInput& input =
        info.inputs.emplace_back(name, array.sample_shape(), array.holds_integers() && info.divisor == 1);
    if (input.shape.empty()) input.shape = {1};
    if (input.is_integer) input.vocabulary = array.bound_above();
  }
  if (arrays.size() != info.inputs.size()) {
    throw BadKey("inputs", "names ", arrays.size(), ", but the model takes ", counted(std::ssize(info.inputs), "input"),
                 "; name as many");
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) arrays[i].require_shape(info.inputs[i].shape);
  info.input_shape = info.inputs[0].shape;
  return arrays;
}

void require_labels(const SampleArray& targets, const TargetInfo& target) {
  const auto [least, most, is_whole] = targets.range(ignored_target);
  if (!is_whole || least < 0) {
    targets.fail("holds ", is_whole ? json_number(least) : "fractions",
                 ", but classes are numbered from 0; number them so, or set task: regression");
  }
  if (most >= static_cast<double>(target.num_classes)) {
    targets.fail("holds ", json_number(most), ", but the model has ", target.num_classes,
                 " classes; correct it, or train a new head with load_ignore_keys");
  }
}

void fit_target(const SampleArray& targets, std::optional<Task> task, TargetInfo& target) {
  constexpr double most_classes = 1e7;
  const bool has_classes = task ? task == Task::classification : targets.holds_integers();
  const double most = has_classes ? targets.range(ignored_target).most : -1;
  const bool is_implausible = !task && most > std::max(1000.0, static_cast<double>(targets.size())) &&
                              c10::multiply_integers(targets.sample_shape()) == 1;
  if (most > most_classes || is_implausible) {
    targets.fail("holds ", json_number(most), ", which is large for a class; set task to say what the targets are");
  }
  target.kind = has_classes ? TargetKind::classes : TargetKind::values;
  target.num_classes = has_classes ? static_cast<std::int64_t>(std::max(most + 1, 2.0)) : 0;
  target.shape = targets.sample_shape();
  if (target.shape.empty() || target.shape == std::vector<std::int64_t>{1}) {
    target.shape.assign(has_classes ? 0 : 1, 1);
  }
}

/// Without a head, the model's own loss gets the numbers as they are.
void fit_named_target(const SampleArray& array, std::optional<Task> task, const ModelNeeds& needs, TargetInfo& target) {
  constexpr double largest_exact = 1 << 24;
  const WantedTarget* head = head_for(target.column(), needs);
  if (head != nullptr && head->kind) task = head->kind == TargetKind::classes ? Task::classification : Task::regression;
  if (head == nullptr && needs.takes_named_targets && !task) task = Task::regression;
  fit_target(array, task, target);
  if (array.holds_integers() && head == nullptr && needs.takes_named_targets && !target.has_classes()) {
    target.notation["holds_integers"] = "true";
    if (array.range(0).most > largest_exact) {
      array.fail("holds integers that float32 cannot tell apart; number them from 0, or make the array an input");
    }
  }
  if (target.num_classes != 2 || !target.shape.empty()) return;
  std::vector<std::int64_t> all(static_cast<std::size_t>(array.size()));
  std::iota(all.begin(), all.end(), 0);
  note_positive_class(target, array.size(), array.gather(all, at::kLong).eq(1).sum().item<std::int64_t>());
}

/// With `is_new`, it describes them in `all`, which has their names.
std::vector<SampleArray> open_targets(const ArrayFile& file, const fs::path& path, std::optional<Task> task,
                                      const ModelNeeds& needs, bool is_new, TargetInfo& all) {
  std::vector<SampleArray> arrays;
  for (TargetInfo& target : all.is_named() ? std::span(all.parts) : std::span(&all, 1)) {
    SampleArray& array = arrays.emplace_back(file.array(target.column()), cat(path, ": ", target.column()));
    if (is_new && all.is_named()) {
      fit_named_target(array, task_for(task, needs), needs, target);
    } else if (is_new) {
      fit_target(array, task_for(task, needs), target);
    }
    if (head_for(target.column(), needs) == nullptr) require_same_task(task, target);
    array.require_shape(target.shape);
    if (target.has_classes()) require_labels(array, target);
  }
  return arrays;
}

}  // namespace

DatasetPtr TensorData::open(const Opening& opening) const {
  const fs::path place = located(opening);
  const ArrayFile file(place);
  const DataInfo* fitted = opening.fitted_for(DataKind::tensors);
  DataInfo info = fitted != nullptr ? *fitted : DataInfo{.divisor = divisor.value_or(1), .kind = DataKind::tensors};
  if (divisor && *divisor != info.divisor) {
    throw BadKey("divisor", "the model is trained with ", info.divisor, "; leave it out");
  }
  const bool is_new = fitted == nullptr || opening.refits_targets;
  const Names written = targets ? targets->names : Names();
  if (is_new && (opening.needs.takes_named_targets || written.size() > 1)) {
    std::vector<TargetInfo> parts;
    for (const std::string& name : targets_by_name(file, opening.needs, written)) parts.push_back({.columns = {name}});
    info.target = named_targets(std::move(parts));
  } else if (!is_new && (info.target.is_named() || written.size() > 1)) {
    require_fitted_targets(written, info.target, "targets");
  } else {
    const std::string before = info.target.columns.empty() ? "targets" : info.target.column();
    if (is_new) info.target = {};
    info.target.columns = {written.empty() ? usual_target(file, before) : written[0]};
  }
  auto target_arrays = open_targets(file, place, task, opening.needs, is_new, info.target);

  Names names = inputs;
  if (names.empty() && fitted == nullptr && opening.needs.takes_named_targets) {
    names = inputs_by_name(file, opening.needs, info.target.columns);
  }
  if (names.empty()) names = input_names(file, fitted, info.target.columns);
  auto arrays = open_inputs(file, place, names, fitted != nullptr, info);
  if (scale_targets && info.target.kind != TargetKind::values) {
    throw BadKey("scale_targets", "is for one array of values, and these targets are not; remove it");
  }
  const auto dataset = std::make_shared<ArrayDataset>(std::move(info), std::move(arrays), std::move(target_arrays));
  return scale_targets && is_new ? dataset->with_scaled_targets() : dataset;
}

DatasetPtr open_unlabelled_tensors(const fs::path& file, const DataInfo& fitted) {
  const ArrayFile arrays(file);
  DataInfo info = fitted;
  if (info.inputs.empty()) info.inputs = {{"inputs", info.input_shape}};
  auto inputs = open_inputs(arrays, file, input_names(arrays, &fitted, info.target.columns), true, info);
  return std::make_shared<ArrayDataset>(std::move(info), std::move(inputs), std::vector<SampleArray>());
}

}  // namespace trainctl
