#include "checkpoint/saver.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "base/log.h"
#include "base/stopwatch.h"
#include "checkpoint/shards.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "io/files/archive.h"

namespace trainctl {
namespace {

bool is_finite(std::string_view floats) {
  constexpr std::uint32_t exponent = 0x7f800000;
  std::uint32_t bad = 0;
  for (std::size_t at = 0; at < floats.size(); at += sizeof bad) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, floats.data() + at, sizeof bits);
    bad |= static_cast<std::uint32_t>((bits & exponent) == exponent);
  }
  return bad == 0;
}

bool is_non_finite_weight(const std::string& name, const StoredTensor& tensor) {
  if (!name.starts_with("model.") || tensor.dtype != "F32") return false;
  bool is_all_finite = true;
  tensor.bytes.for_each_piece([&](std::string_view piece) { is_all_finite = is_all_finite && is_finite(piece); });
  return !is_all_finite;
}

void require_finite_weights(const Checkpoint& checkpoint, const std::set<std::string>& exempt) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!exempt.contains(name) && is_non_finite_weight(name, tensor)) {
      throw non_finite_weights(checkpoint.clock, name);
    }
  }
}

/// Gives `original` a second name in one step. False where the file system has no hard links.
bool link_as(const fs::path& file, const fs::path& original) {
  const ScratchFile fragment(fragment_for(file));
  std::error_code error;
  fs::create_hard_link(original, fragment.path(), error);
  if (!error) fs::rename(fragment.path(), file, error);
  if (!error) File::to_read(file.parent_path() / ".", ExitCode::environment).sync();
  return !error;
}

}  // namespace

fs::path fragment_for(const fs::path& file) {
  make_folder(file.parent_path());
  return file.parent_path() / cat('.', file.filename(), '.', hex(std::random_device{}()).substr(8), ".part");
}

void Saver::accept_present_infinities(std::set<std::string> unchanging) {
  masks_ = std::move(unchanging);
  for (const auto& [name, tensor] : snapshot().tensors) {
    if (!masks_.contains(name) && is_non_finite_weight(name, tensor)) masks_.insert(name);
  }
}

Error non_finite_weights(const Clock& clock, std::string_view tensor) {
  return Error(ExitCode::diverged, "step ", clock.batch, ": ", tensor,
               " is not finite, and was not saved; lower optimizer.lr, or set grad_clip_norm");
}

Saver::Saver(CheckpointDirectory directory, std::deque<OwnFile> own_files, Listeners listeners,
             std::optional<Sharding> sharding)
    : directory_(std::move(directory)),
      own_files_(std::move(own_files)),
      listeners_(std::move(listeners)),
      sharding_(std::move(sharding)) {}

Checkpoint& Saver::snapshot() {
  finish();
  return snapshot_;
}

void Saver::start_writing(Job job) {
  writing_ = std::async(std::launch::async, [this, job] { write(job); });
}

void Saver::check() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) writing_.get();
}

void Saver::finish() {
  if (writing_.valid()) writing_.get();
}

std::optional<fs::path> Saver::newest() const {
  if (writing_.valid()) writing_.wait();
  return own_files_.empty() ? std::nullopt : std::optional(own_files_.back().path);
}

void Saver::write(Job job) {
  const Stopwatch writing;
  require_finite_weights(snapshot_, masks_);
  listeners_.before_naming();
  listeners_.before_writing();
  // The best goes first: a run that resumes from the other would not come back to this evaluation.
  if (job.as_best) {
    write_as(directory_.best_file());
    if (const auto artifact = directory_.best_artifact(snapshot_.clock); artifact && dist::is_rank0()) {
      listeners_.written(*artifact);
    }
  }
  if (job.as_newest) write_newest(job);
  if (job.drops_best) remove_checkpoint(directory_.best_file());
  write_seconds_ = writing.seconds();
}

void Saver::write_as(const fs::path& file) {
  const std::vector<std::string> replaced = dist::is_rank0() ? other_shards(file) : std::vector<std::string>();
  const auto meet = [&] {
    dist::barrier_at_rank0(cat("saved/", ++files_written_));
    listeners_.before_naming();
  };
  if (!sharding_) {
    write_checkpoint(snapshot_, file, listeners_.before_naming);
  } else {
    snapshot_.shards = directory_.shard_names(file, snapshot_.clock, dist::get_world_size(),
                                              snapshot_.clock.batch == sharding_->first_batch ? sharding_->mark : "");
    snapshot_.shard = dist::get_rank();
    if (dist::is_rank0()) {
      write_checkpoint(snapshot_, file, meet);
    } else {
      write_checkpoint(snapshot_, file.parent_path() / snapshot_.shards.at(static_cast<std::size_t>(snapshot_.shard)));
      meet();
    }
  }
  for (const std::string& name : replaced) {
    std::error_code ignored;
    if (std::ranges::count(snapshot_.shards, name) == 0) fs::remove(file.parent_path() / name, ignored);
  }
}

void Saver::write_newest(Job job) {
  const fs::path file = directory_.file_for(snapshot_.clock);
  // A shard holds the names of its set, so the best one's differ.
  const bool equals_best = job.as_best && !sharding_ && other_shards(file).empty() &&
                           archive_suffix(file.native()) == archive_suffix(directory_.best_file().native());
  if (!equals_best || !link_as(file, directory_.best_file())) write_as(file);
  if (!dist::is_rank0()) return;
  std::erase_if(own_files_, [&](const OwnFile& own) { return own.path == file; });
  own_files_.push_back({file, job.is_interim});
  log::debug("saved ", file);
  listeners_.before_naming();
  const auto link = directory_.latest_link(snapshot_.clock);
  if (link && directory_.settings().num_to_keep != 0) replace_link(*link, file);
  const auto artifact = directory_.artifact_for(snapshot_.clock);
  if (artifact && !job.is_interim) listeners_.written(*artifact);
  prune();
}

void Saver::prune() {
  constexpr std::int64_t for_resuming = 2;
  const std::int64_t keep = directory_.settings().num_to_keep.value_or(-1);
  const bool counts_interim = keep >= 0 && keep <= for_resuming;
  std::deque<OwnFile> kept;
  std::int64_t counted = 0;
  std::int64_t age = 0;
  for (auto own = own_files_.rbegin(); own != own_files_.rend(); ++own, ++age) {
    const bool stays = own->is_interim && !counts_interim ? age < for_resuming : keep < 0 || counted++ < keep;
    stays ? kept.push_front(*own) : remove_checkpoint(own->path);
  }
  own_files_ = std::move(kept);
}

}  // namespace trainctl
