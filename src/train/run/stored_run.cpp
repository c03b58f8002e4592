#include "train/run/stored_run.h"

#include "base/printable.h"
#include "checkpoint/base_tensors.h"
#include "checkpoint/tensor_state.h"
#include "train/run/pretrained_run.h"
#include "train/run/run_checkpoint.h"

namespace trainctl {

namespace {

bool acts_on_the_world(const Node& value) {
  const std::string& key = value.key;
  return key == "callbacks" || key == "loggers" || key == "autoresume" || key == "accept_changed_data" ||
         key == "console_stream" || key == "output_dir" || key == "run_name" ||
         key.find("prof_") != std::string::npos || key.starts_with("load_") || key.starts_with("save_");
}

/// A logger that the command line names writes under the run's name, so that must not lead to a hidden or far place.
bool is_plain_name(const std::string& name) {
  return std::ranges::none_of(split(name, "/"), [](const std::string& part) {
    return part.empty() || part[0] == '.' || part[0] == '~' || printable(part) != part;
  });
}

Checkpoint read_whole(const LoadSettings& source) {
  Checkpoint checkpoint = source.fetch(fs::temp_directory_path());
  checkpoint.data = checkpoint.trained_on();
  add_base_tensors(checkpoint, source.shown_path());
  return checkpoint;
}

/// Every evaluator reports the thresholds that the first has chosen, so it does not matter whose they are.
Calibration calibration_in(const Checkpoint& checkpoint) {
  Calibration calibration;
  if (checkpoint.data_record) calibration.positive_class = checkpoint.data_record->positive_class.value_or(1);
  for (const auto& [key, value] : checkpoint.numbers("metrics")) {
    const std::size_t name = key.find('/', key.find('/') + 1);
    if (key.starts_with("metrics/") && name != std::string::npos) calibration.metrics[key.substr(name + 1)] = value;
  }
  return calibration;
}

}  // namespace

StoredRun::StoredRun(const std::string& source) : StoredRun(source, checkpoint_named(source)) {}

StoredRun::StoredRun(const std::string& source, const LoadSettings& resolved)
    : is_pretrained(names_pretrained_model(source)),
      name(resolved.shown_path()),
      checkpoint(is_pretrained ? checkpoint_for_pretrained(source) : read_whole(resolved)),
      recipe({}, harmless_recipe()) {}

const Tokenizer& StoredRun::tokenizer() const {
  if (checkpoint.data.text.tokenizer) return *checkpoint.data.text.tokenizer;
  throw Error(ExitCode::bad_data, name,
              ": was trained on ids alone, so it cannot read or write text; train with the data's `tokenizer` set, or "
              "export it and bring the tokenizer in Python");
}

Node StoredRun::harmless_recipe() const {
  Node tree = Recipe::parse_stored(checkpoint.recipe, name);
  std::erase_if(tree.children, acts_on_the_world);
  // A model that was trained on a GPU is of use on a machine without one.
  if (const Node* device = tree.find("device");
      device != nullptr && (device->text == "gpu" || device->find("gpu") != nullptr)) {
    tree.set("device", Node::string("auto", {name}));
  }
  if (is_plain_name(checkpoint.run_name)) {
    tree.set("run_name", Node::string(NameTemplate::literal(checkpoint.run_name).str(), {name}));
  }
  return tree;
}

std::string StoredRun::averaging_algorithm(const Recipe& changed, Weights weights) const {
  std::string last;
  std::string evaluated;
  for (const Selection::Entry& entry : changed->algorithms.entries) {
    const std::string component = "algorithms." + entry.name;
    if (weights == Weights::trained || checkpoint.number(component, "updates") <= 0) continue;
    last = component;
    if (checkpoint.number(component, "stands_for_model") != 0) evaluated = component;
  }
  return weights == Weights::averaged && evaluated.empty() ? last : evaluated;
}

Model StoredRun::model_under(const Recipe& changed, Weights weights) const {
  const std::string average = averaging_algorithm(changed, weights);
  if (weights == Weights::averaged && average.empty()) {
    throw Error(ExitCode::bad_recipe, "--averaged: ", name, " holds no average of ema or swa; remove it");
  }
  if (is_pretrained) return build_model(changed, checkpoint.data, {});
  const Assets assets = checkpoint.assets();
  Model built = build_model(changed, checkpoint.data, {.stored = &assets});
  restore_model(checkpoint, name, gather_tensors(*built.root));
  if (!average.empty()) restore_from_algorithm(checkpoint, name, average, gather_tensors(*built.root));
  built.objective->calibrate(calibration_in(checkpoint));
  return built;
}

}  // namespace trainctl
