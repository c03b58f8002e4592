#include "checkpoint/saver.h"

#include <cstring>

#include "base/log.h"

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

void require_finite_weights(const Checkpoint& checkpoint, const std::set<std::string>& exempt) {
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with("model.") && tensor.dtype == "F32" && !exempt.contains(name) && !is_finite(tensor.bytes)) {
      throw non_finite_weights(checkpoint.clock, name);
    }
  }
}

}  // namespace

void Saver::accept_present_infinities() {
  for (const auto& [name, tensor] : snapshot().tensors) {
    if (name.starts_with("model.") && tensor.dtype == "F32" && !is_finite(tensor.bytes)) masks_.insert(name);
  }
}

Error non_finite_weights(const Clock& clock, std::string_view tensor) {
  return Error(ExitCode::diverged, "step ", clock.batch, ": ", tensor,
               " is not finite, and was not saved; lower optimizer.lr, or set grad_clip_norm");
}

Saver::Saver(Shelf shelf, std::deque<fs::path> own_files, Listeners listeners)
    : shelf_(std::move(shelf)), own_files_(std::move(own_files)), listeners_(std::move(listeners)) {}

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
    write_checkpoint(snapshot_, shelf_.best_file());
    if (const auto artifact = shelf_.best_artifact(snapshot_.clock)) listeners_.written(*artifact);
  }
  if (job.as_newest) write_newest();
}

void Saver::write_newest() {
  const fs::path file = shelf_.file_for(snapshot_.clock);
  const std::int64_t keep = shelf_.settings().num_to_keep.value_or(-1);
  write_checkpoint(snapshot_, file);
  std::erase(own_files_, file);
  own_files_.push_back(file);
  log::debug("saved ", file);
  if (const auto link = shelf_.latest_link(snapshot_.clock); link && keep != 0) replace_link(*link, file);
  if (const auto artifact = shelf_.artifact_for(snapshot_.clock)) listeners_.written(*artifact);

  for (; keep >= 0 && std::ssize(own_files_) > keep; own_files_.pop_front()) {
    std::error_code error;
    fs::remove(own_files_.front(), error);
    if (error) log::warning(own_files_.front(), ": cannot remove this old checkpoint: ", error.message());
  }
}

}  // namespace trainctl
