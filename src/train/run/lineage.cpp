#include "train/run/lineage.h"

#include <ATen/ops/arange.h>

#include <algorithm>
#include <cmath>

#include "base/quiet.h"
#include "checkpoint/data_record.h"
#include "core/dataset.h"
#include "data/split/holdout.h"

namespace trainctl {
namespace {

/// Format 1 stores the held-out part's size, and a number for each of a few of its samples.
bool has_marks(const Dataset& held_out, const Numbers& marks) {
  constexpr std::int64_t most_marks = 8;
  constexpr double tolerance = 1e-2;  // Another processor may round a resized image otherwise.
  const std::int64_t size = held_out.size();
  if (!marks.contains("samples") || marks.at("samples") != static_cast<double>(size)) return false;
  const std::int64_t count = std::min(most_marks, size);
  for (std::int64_t mark = 0; mark < count; ++mark) {
    const Batch sample = held_out.gather(std::vector{mark * size / count}, std::nullopt);
    const Tensor values = sample.inputs[0].flatten().to(at::kDouble).nan_to_num(0, 0, 0);
    const auto value = values.dot(at::arange(values.numel(), at::kDouble).cos()).item<double>();
    if (!marks.contains(cat(mark)) || std::abs(value - marks.at(cat(mark))) > tolerance) return false;
  }
  return true;
}

bool has_stored_size(const Holdout& split, const Checkpoint& checkpoint, const Recipe& saved) {
  // The earliest checkpoints have no count. All their data sets were published ones, which do not change.
  if (checkpoint.data.samples == 0) return saved->train_dataset->is_published();
  return split.kept->size() == checkpoint.data.samples;
}

SplitRequest split_of_format_1(const Recipe& saved) {
  return {.settings = saved->split(),
          .seed = saved->seed.value_or(0),
          .kind = saved->train_dataset.key(),
          .is_of_format_1 = true};
}

std::optional<Provenance> split_again(const Checkpoint& checkpoint, const Recipe& saved,
                                      const std::function<DatasetPtr()>& open) {
  const log::Quiet quiet;
  try {
    Holdout split = hold_out(open(), split_of_format_1(saved));
    const Numbers marks = checkpoint.numbers("held_out");
    if (!has_stored_size(split, checkpoint, saved)) return std::nullopt;
    if (!marks.empty() && !(split.held_out && has_marks(*split.held_out, marks))) return std::nullopt;
    return std::move(split.provenance);
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return std::nullopt;
  }
}

/// Where `train_dataset` is, if it is the user's own and on this machine.
std::optional<fs::path> local_data(const Recipe& recipe) {
  const auto* own = dynamic_cast<const OwnData*>(&*recipe->train_dataset);
  if (own == nullptr) return std::nullopt;
  const fs::path path = recipe->datadir.value_or(own->datadir.value_or("")) / own->path;
  std::error_code absent;
  return fs::is_regular_file(path, absent) || fs::is_directory(path, absent) ? std::optional(path) : std::nullopt;
}

}  // namespace

std::optional<Provenance> lineage_of(const Checkpoint& checkpoint, const std::string& name, const Recipe& recipe,
                                     const DatasetPtr& data, const Opening& opening) {
  if (checkpoint.format_version == 0) return std::nullopt;
  if (checkpoint.data_record) return stored_provenance(checkpoint, name);

  const Recipe saved({}, Recipe::parse_stored(checkpoint.recipe, name));
  const auto from_own_files = [&] {
    if (!local_data(saved)) return std::optional<Provenance>();
    return split_again(checkpoint, saved, [&] {
      return saved->train_dataset->open(
          {.datadir = saved->datadir ? saved->datadir : saved->train_dataset->own_datadir(),
           .fitted = opening.fitted,
           .needs = opening.needs});
    });
  };
  const bool is_at_hand = data && saved->train_dataset.key() == recipe->train_dataset.key();
  const bool is_same_place = is_at_hand && local_data(saved) == local_data(recipe);
  std::optional<Provenance> found = is_same_place ? std::nullopt : from_own_files();
  if (!found && is_at_hand) found = split_again(checkpoint, saved, [&] { return data; });
  if (!found && is_same_place && recipe->load.path) found = from_own_files();  // It may now be read in another way.
  if (found) return found;

  const SplitRequest request = split_of_format_1(saved);
  return Provenance{
      .record = {.split = request.settings, .split_seed = request.seed, .streams = {{.kind = request.kind}}}};
}

}  // namespace trainctl
