#include "train/run/run_stamps.h"

#include "base/quiet.h"
#include "checkpoint/base_tensors.h"
#include "io/files/digest.h"
#include "train/assembly/run_data.h"
#include "train/run/restore.h"

namespace trainctl {

std::string weights_stamp(const Checkpoint& checkpoint) {
  Xxh3 hash;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with("model.")) tensor.bytes.for_each_piece([&](std::string_view piece) { hash.add(piece); });
  }
  if (const std::optional<BaseWeights> base = left_to_base(checkpoint, "load_path")) {
    for (const auto& [name, entry] : base->tensors) hash.add(entry.checksum);
  }
  return hex(hash.bits());
}

RunStamps stamps_of(const Recipe& recipe) {
  const log::Quiet quiet;
  try {
    // Reading data may fill in a recipe's defaults, and the caller's must stay as it is.
    const Recipe copy({}, Recipe::parse_stored(recipe.to_yaml(), "the recipe"));
    copy->load.path = recipe->load.path;
    std::optional<CheckpointFile> loaded;
    if (copy->load.path) loaded = fetch_load_path(copy, fs::temp_directory_path());
    const RunData data = open_run_data(copy, loaded ? Inheritance{&loaded->checkpoint, loaded->path} : Inheritance());
    return {data.stamp, data.subject, loaded ? weights_stamp(loaded->checkpoint) : ""};
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return {};
  }
}

}  // namespace trainctl
