#include "profiler/trace_files.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "base/text.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"

namespace trainctl {
namespace {

constexpr std::string_view closing = "\n]\n";

/// False if the file does not end as a whole trace does.
bool append_to_trace(const fs::path& path, const std::string& events) {
  if (!path_exists(path) || !MappedFile(path).bytes().ends_with(closing)) return false;
  File file = File::to_append(path);
  file.truncate(file.size() - std::ssize(closing));
  file.write(cat(",\n", events, closing));
  return true;
}

}  // namespace

TraceFolder::TraceFolder(Names names, RunInfo run, bool may_overwrite, const std::string& prefix)
    : names_(std::move(names)), run_(std::move(run)), path_(run_.place_of(names_.folder)) {
  const auto has_rank = [](const NameTemplate& name) {
    return std::ranges::any_of(name.placeholders(),
                               [](const std::string& one) { return one == "rank" || one == "local_rank"; });
  };
  if (dist::is_distributed() && !has_rank(names_.folder) && !has_rank(names_.file)) {
    throw BadKey(prefix + "filename", "is the same on all ranks; put {rank} in it");
  }
  std::error_code absent;
  const bool is_used = std::ranges::any_of(fs::directory_iterator(path_, absent), [](const fs::path& file) {
    return !file.filename().native().starts_with('.');
  });
  if (is_used && !may_overwrite && run_.has_folder && !run_.may_replace(path_)) {
    throw BadKey(prefix + "overwrite", path_, " is not empty; set this to true, or name another folder");
  }
}

void TraceFolder::prepare() const {
  require_writable(path_);
  run_.claim(path_);
}

void TraceFolder::add(const Clock& clock, std::string_view bytes, const ArtifactOffer& offer) {
  const Placeholders values = with_clock(own_placeholders(run_.name), clock);
  const fs::path file = path_ / (names_.file.fill(values) + names_.suffix);
  write_file(file, bytes);
  if (names_.artifact) offer({.file = file, .name = names_.artifact->fill(values) + names_.suffix, .is_growing = true});
  std::erase(files_, file);
  files_.push_back(file);
  for (; names_.num_to_keep >= 0 && std::ssize(files_) > names_.num_to_keep; files_.pop_front()) {
    fs::remove(files_.front());
  }
}

JsonTraceFiles::JsonTraceFiles(const JsonTraces& settings, const RunInfo& run, const std::string& key)
    : settings_(settings),
      run_(run),
      folder_({settings.folder, settings.filename, settings.artifact_name, "", settings.num_to_keep}, run,
              settings.overwrite, key + '.') {
  if (settings.merged_filename) merged_ = folder_.path() / settings.merged_filename->fill(own_placeholders(run.name));
}

void JsonTraceFiles::save(const Clock& clock, const std::string& events, bool continues_run,
                          const ArtifactOffer& offer) {
  const std::string all = merged_.empty() ? "" : join(dist::all_gather_bytes(events), ",\n");
  folder_.add(clock, cat("[\n", events, closing), offer);
  const bool adds_to_old = std::exchange(has_saved_, true) || continues_run;
  if (merged_.empty()) return;
  if (dist::is_rank0() && !(adds_to_old && append_to_trace(merged_, all))) {
    write_file(merged_, cat("[\n", all, closing));
  }
}

fs::path JsonTraceFiles::finish(const ArtifactOffer& offer) const {
  if (!has_saved_ || !dist::is_rank0()) return {};
  if (merged_.empty()) return folder_.path();
  if (const auto& name = settings_.merged_artifact_name) {
    offer({.file = merged_, .name = name->fill(own_placeholders(run_.name)), .is_growing = true});
  }
  return merged_;
}

}  // namespace trainctl
