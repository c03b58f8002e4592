#include "data/arrays/tensors.h"

#include <c10/util/accumulate.h>

#include "data/arrays/array_dataset.h"

namespace trainctl {

namespace {

std::vector<std::string> input_names(const ArrayFile& file, const DataInfo* fitted, const std::string& target) {
  std::vector<std::string> names;
  if (fitted != nullptr) std::ranges::transform(fitted->inputs, std::back_inserter(names), &TensorInput::name);
  if (names.size() > 1) return names;
  if (!file.named_array().empty()) return {file.named_array()};
  if (names.empty()) names = {"inputs"};
  std::vector<std::string> others = file.names();
  std::erase(others, target);
  return others.size() == 1 ? others : names;
}

/// Reads the inputs as the model did, if there is one, and otherwise describes them in `info`.
std::vector<SampleArray> open_inputs(const ArrayFile& file, const fs::path& path, const std::vector<std::string>& names,
                                     bool is_fitted, DataInfo& info) {
  std::vector<SampleArray> arrays;
  for (const std::string& name : names) {
    SampleArray& array = arrays.emplace_back(file.array(name), cat(path, ": ", name));
    if (is_fitted) continue;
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

void require_labels(const SampleArray& targets, const DataInfo& info) {
  const auto [least, most, is_whole] = targets.range(ignored_target);
  if (!is_whole || least < 0) {
    targets.fail("holds ", is_whole ? json_number(least) : "fractions",
                 ", but classes are numbered from 0; number them so, or set task: regression");
  }
  if (most >= static_cast<double>(info.target.num_classes)) {
    targets.fail("holds ", json_number(most), ", but the model has ", info.target.num_classes,
                 " classes; correct it, or train a new head with load_ignore_keys");
  }
}

void fit_targets(const SampleArray& targets, std::optional<Task> task, DataInfo& info) {
  constexpr double most_classes = 1e7;
  const bool has_classes = task ? task == Task::classification : targets.holds_integers();
  const double most = has_classes ? targets.range(ignored_target).most : -1;
  const bool is_implausible = !task && most > std::max(1000.0, static_cast<double>(targets.size())) &&
                              c10::multiply_integers(targets.sample_shape()) == 1;
  if (most > most_classes || is_implausible) {
    targets.fail("holds ", json_number(most), ", which is large for a class; set task to say what the targets are");
  }
  info.target.kind = has_classes ? TargetKind::classes : TargetKind::values;
  info.target.num_classes = has_classes ? static_cast<std::int64_t>(std::max(most + 1, 2.0)) : 0;
  info.target.shape = targets.sample_shape();
  if (info.target.shape.empty() || info.target.shape == std::vector<std::int64_t>{1}) {
    info.target.shape.assign(has_classes ? 0 : 1, 1);
  }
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
  std::string name = fitted != nullptr ? fitted->target.column() : "targets";
  for (const char* usual : {"labels", "y", "arr_1"}) {
    if (std::ranges::count(file.names(), name) == 0 && std::ranges::count(file.names(), usual) > 0) name = usual;
  }
  name = targets.value_or(name);
  info.target.columns = {name};

  SampleArray target_array(file.array(name), cat(place, ": ", name));
  if (fitted == nullptr || opening.refits_targets) fit_targets(target_array, task_for(task, opening.needs), info);
  require_same_task(task, info.target);
  target_array.require_shape(info.target.shape);
  if (info.target.has_classes()) require_labels(target_array, info);
  auto arrays =
      open_inputs(file, place, inputs.empty() ? input_names(file, fitted, name) : inputs, fitted != nullptr, info);
  return std::make_shared<ArrayDataset>(std::move(info), std::move(arrays), std::move(target_array));
}

DatasetPtr open_unlabelled_tensors(const fs::path& file, const DataInfo& fitted) {
  const ArrayFile arrays(file);
  DataInfo info = fitted;
  if (info.inputs.empty()) info.inputs = {{"inputs", info.input_shape}};
  const std::string target = info.target.columns.empty() ? "targets" : info.target.column();
  auto inputs = open_inputs(arrays, file, input_names(arrays, &fitted, target), true, info);
  return std::make_shared<ArrayDataset>(std::move(info), std::move(inputs), std::nullopt);
}

}  // namespace trainctl
