#include "train/assembly/teacher_source.h"

#include <unordered_set>

#include "base/log.h"
#include "base/quiet.h"
#include "core/dataset.h"
#include "core/tensor_source.h"
#include "data/table/table.h"
#include "io/files/digest.h"
#include "nn/passes/fusion.h"
#include "objectives/teacher.h"
#include "train/assembly/assemble.h"
#include "train/assembly/assemble_device.h"
#include "train/assembly/teacher_inputs.h"
#include "train/run/lineage.h"
#include "train/run/pretrained_run.h"
#include "train/run/stored_run.h"

namespace trainctl {
namespace {

/// Of the start of each tensor, which any training changes.
std::uint64_t checksum_of(const TensorStore& tensors) {
  constexpr std::int64_t most_elements = 1 << 14;
  std::uint64_t sum = 0;
  for (const StoreEntry& entry : tensors) {
    if (!entry.in_state_dict || entry.numel() == 0) continue;
    const Tensor start = source_of(entry.tensor).read(0, std::min(entry.numel(), most_elements)).contiguous();
    sum = hash_with(sum, xxh3_bits({static_cast<const char*>(start.const_data_ptr()), start.nbytes()}));
  }
  return sum;
}

void add_trained_samples(const SampleHistory& teacher, SampleHistory& own) {
  std::unordered_set<std::uint64_t> trained;
  for (std::size_t i = 0; i < teacher.keys.size(); ++i) {
    if (teacher.sides[i] == Side::trained) trained.insert(teacher.keys[i].inputs);
  }
  for (std::size_t i = 0; i < own.keys.size(); ++i) {
    if (trained.erase(own.keys[i].inputs) > 0) own.sides[i] = Side::trained;
  }
  for (const SampleKey& key : teacher.keys) {
    if (trained.erase(key.inputs) == 0) continue;
    own.keys.push_back(key);
    own.sides.push_back(Side::trained);
  }
  std::vector<std::uint64_t> groups;
  std::ranges::set_union(own.trained_groups, teacher.trained_groups, std::back_inserter(groups));
  own.trained_groups = std::move(groups);
}

}  // namespace

TeacherSource::TeacherSource(const Recipe& recipe, const DatasetPtr& student, const Opening& opening)
    : recipe_(recipe), opening_(opening), name_(recipe->objective->teacher_source()), data_(student) {
  if (student->info().takes_images() && names_pretrained_model(name_)) {
    describe_hub_classifier();
    return;
  }
  stored_ = std::make_unique<StoredRun>(name_);
  info_ = stored_->checkpoint.data;
  const Assets assets = stored_->checkpoint.assets();
  needs_ = stored_->recipe->model->needs(stored_->is_pretrained ? nullptr : &assets);
  const bool reads_rows = info_.kind == DataKind::table || !info_.text.columns.empty();
  has_own_inputs_ =
      recipe->train_dataset.key() == TableData::key && reads_rows && info_.target.kind == TargetKind::classes;
  if (has_own_inputs_) data_ = with_teacher_inputs(student, read_table_again(student));
}

TeacherSource::~TeacherSource() = default;

void TeacherSource::describe_hub_classifier() {
  const std::string yaml =
      cat("{model: {from_pretrained: {name: ", in_quotes(name_),
          "}}, train_dataset: {image_folder: {path: none}}, train_batch_size: 1, max_duration: 1ep, seed: 0}");
  hub_recipe_ = std::make_unique<Recipe>(RecipeSources(), Recipe::parse_stored(yaml, name_));
  needs_ = needs_of_model(*hub_recipe_, nullptr);
  if (!needs_.images || needs_.head_classes.size() < 2) {
    throw BadKey("teacher", name_,
                 " is no classifier of images that names its classes; fine-tune it on this data, and name that run");
  }
  info_ = *needs_.images;
  info_.target = {.num_classes = std::ssize(needs_.head_classes), .names = needs_.head_classes};
}

DatasetPtr TeacherSource::read_table_again(const DatasetPtr& student) const {
  for (const Selection::Entry& entry : recipe_->algorithms.entries) {
    if (!entry.name.starts_with("mixup")) continue;
    throw BadKey("teacher",
                 "reads the table's rows for itself, so it would not see what mixup makes of them; remove that");
  }
  TableData table = static_cast<const TableData&>(*recipe_->train_dataset);
  table.types.children.clear();
  table.tokenizer.reset();
  table.seq_len.reset();
  table.task = Task::classification;
  table.text = info_.kind == DataKind::text ? student->info().text.columns : std::vector<std::string>();
  ModelNeeds needs = needs_;
  needs.head_classes.clear();
  needs.tokenizer.clear();
  const log::Quiet said_already;
  try {
    DatasetPtr own =
        table.open({.datadir = opening_.datadir, .fitted = &info_, .refits_targets = true, .needs = needs});
    if (own->size() == student->size()) return own;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    throw BadKey("teacher", "cannot read the data: ", error.what());
  }
  throw BadKey("teacher", "has blanks in other rows than the student; set the data's blanks: fill");
}

void TeacherSource::add_lineage(std::optional<Provenance>& ancestor) const {
  if (!stored_) return;
  const std::optional<Provenance> own =
      lineage_of(stored_->checkpoint, stored_->name, recipe_, data_, {.fitted = &info_, .needs = needs_});
  if (!own) return;
  if (ancestor) {
    add_trained_samples(own->history, ancestor->history);
  } else {
    ancestor = own;
  }
}

std::shared_ptr<const Teacher> TeacherSource::build(const DataInfo& student) const {
  auto teacher =
      std::make_shared<Teacher>(name_, stored_ ? stored_->model() : build_model(*hub_recipe_, info_, {}), info_.target);
  teacher->batch_for =
      has_own_inputs_ ? teacher_inputs_of : converter_of_inputs(student, opening_.needs, info_, needs_);
  Model& model = teacher->model;
  const TensorStore tensors = gather_tensors(*model.root);
  teacher->checksum = checksum_of(tensors);
  log::info("the teacher is ", stored_ ? stored_->name : name_, ", with ",
            counted(count_parameters(tensors), "parameter"));
  fuse_layers(*model.root);
  place_beside_run(model, stored_ ? stored_->recipe : *hub_recipe_, recipe_.hparams());
  for (const StoreEntry& entry : tensors) entry.tensor.requires_grad_(false);
  return teacher;
}

}  // namespace trainctl
