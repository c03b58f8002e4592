#include "checkpoint/saver.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "checkpoint/shards.h"
#include "distributed/config.h"
#include "distributed/session.h"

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
  return name.starts_with("model.") && tensor.dtype == "F32" && !is_finite(tensor.bytes);
}

void require_finite_weights(const Checkpoint& checkpoint, const std::set<std::string>& exempt) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (!exempt.contains(name) && is_non_finite_weight(name, tensor)) {
      throw non_finite_weights(checkpoint.clock, name);
    }
  }
}

}  // namespace

void Saver::accept_present_infinities() {
  for (const auto& [name, tensor] : snapshot().tensors) {
    if (is_non_finite_weight(name, tensor)) masks_.insert(name);
  }
}

Error non_finite_weights(const Clock& clock, std::string_view tensor) {
  return Error(ExitCode::diverged, "step ", clock.batch, ": ", tensor,
               " is not finite, and was not saved; lower optimizer.lr, or set grad_clip_norm");
}

Saver::Saver(Shelf shelf, std::deque<fs::path> own_files, Listeners listeners, std::optional<Sharding> sharding)
    : shelf_(std::move(shelf)),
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
  return own_files_.empty() ? std::nullopt : std::optional(own_files_.back());
}

void Saver::write(Job job) {
  require_finite_weights(snapshot_, masks_);
  listeners_.before_writing();
  // The best goes first: a run that resumes from the other would not come back to this evaluation.
  if (job.as_best) {
    write_as(shelf_.best_file());
    if (const auto artifact = shelf_.best_artifact(snapshot_.clock); artifact && dist::is_rank0()) {
      listeners_.written(*artifact);
    }
  }
  if (job.as_newest) write_newest();
}

void Saver::write_as(const fs::path& file) {
  const std::vector<std::string> replaced = dist::is_rank0() ? other_shards(file) : std::vector<std::string>();
  const auto meet = [&] { dist::meet_rank0(cat("saved/", ++files_written_)); };
  if (!sharding_) {
    write_checkpoint(snapshot_, file);
  } else {
    snapshot_.shards = shelf_.shard_names(file, snapshot_.clock, dist::get_world_size(),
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

void Saver::write_newest() {
  const fs::path file = shelf_.file_for(snapshot_.clock);
  const std::int64_t keep = shelf_.settings().num_to_keep.value_or(-1);
  write_as(file);
  if (!dist::is_rank0()) return;
  std::erase(own_files_, file);
  own_files_.push_back(file);
  log::debug("saved ", file);
  if (const auto link = shelf_.latest_link(snapshot_.clock); link && keep != 0) replace_link(*link, file);
  if (const auto artifact = shelf_.artifact_for(snapshot_.clock)) listeners_.written(*artifact);

  for (; keep >= 0 && std::ssize(own_files_) > keep; own_files_.pop_front()) remove_checkpoint(own_files_.front());
}

}  // namespace trainctl
