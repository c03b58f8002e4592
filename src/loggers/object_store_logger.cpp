#include "loggers/object_store_logger.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>

#include "base/log.h"
#include "config/checker.h"
#include "io/files/digest.h"

namespace trainctl {
namespace {

std::string object_name_for(const NameTemplate& pattern, const std::string& run_name,
                            const std::string& artifact_name) {
  Placeholders values = run_placeholders(run_name);
  values["artifact_name"] = artifact_name;
  const std::string name = pattern.fill(values);
  return name.substr(std::min(name.find_first_not_of('/'), name.size()));
}

class Uploader final : public Logger {
 public:
  Uploader(const ObjectStoreLogger& settings, RunInfo run)
      : settings_(settings),
        run_(std::move(run)),
        store_(settings.store->connect(settings.max_retries, OnSignal::go_on)),
        staging_(settings.upload_staging_folder.value_or(run_.folder()) /
                 (".uploads-" + xxh3(store_->address_of(object(run_.name))))) {
    // A wrong address or key should fail now and quickly, not after the first epoch and all its retries.
    constexpr std::int64_t retries_at_start = 2;
    settings.store->connect(std::min(settings.max_retries, retries_at_start))
        ->put_text(object(run_.name + "/.credentials_validated_successfully"), "");
    fs::remove_all(staging_.path());
  }

  void log(LogLevel /*level*/, const Clock& /*clock*/, const Metrics& /*metrics*/) override {
    if (has_failed_) finish();
  }

  void keep(const Artifact& artifact) override {
    const std::scoped_lock lock(uploads_mutex_);
    // Waiting here holds the next checkpoint back, which bounds the disk that staged files take.
    while (std::ssize(uploads_) >= settings_.num_concurrent_uploads) {
      uploads_.front().get();
      uploads_.pop_front();
    }
    const std::int64_t number = ++count_;
    uploads_.push_back(std::async(std::launch::async, [this, number, staged = stage(artifact, number)] {
      const ScratchFile folder(staged.file.parent_path());
      try {
        upload(staged, number);
      } catch (...) {
        has_failed_ = true;
        throw;
      }
    }));
  }

  std::optional<std::string> follow(const std::string& link_name) override {
    const auto target = store_->read_link(object(link_name));
    if (!target) return std::nullopt;
    // The link holds an object's name, which is the artifact's with whatever object_name puts around it.
    const std::vector<std::string> around = split(object("\n"), "\n");
    const std::size_t extra = around.front().size() + around.back().size();
    return target->size() < extra ? *target : target->substr(around.front().size(), target->size() - extra);
  }

  bool fetch(const Artifact& artifact) override {
    return store_->download(object(artifact.name), artifact.file, {.chunk_size = 16 << 20});
  }

  void finish() override {
    const std::scoped_lock lock(uploads_mutex_);
    for (; !uploads_.empty(); uploads_.pop_front()) {
      if (uploads_.front().wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
        log::info("waiting for uploads to finish");
      }
      uploads_.front().get();
    }
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::int64_t newest = 0;
  };

  std::string object(const std::string& artifact_name) const {
    return object_name_for(settings_.object_name, run_.name, artifact_name);
  }

  /// The same artifact, in files that outlive the pruning of old checkpoints.
  Artifact stage(Artifact artifact, std::int64_t number) const {
    const fs::path folder = staging_.path() / cat(number);
    make_folder(folder);
    const auto link = [&](fs::path& file, const fs::path& name) {
      std::error_code no_link;
      if (!artifact.is_growing) fs::create_hard_link(file, folder / name, no_link);
      if (no_link || artifact.is_growing) fs::copy_file(file, folder / name);
      file = folder / name;
    };
    link(artifact.file, "artifact");
    for (Artifact& shard : artifact.shards) link(shard.file, shard.file.filename());
    for (Artifact& companion : artifact.companions) {
      // Copied, because a companion may still be growing.
      fs::copy_file(companion.file, folder / companion.file.filename());
      companion.file = folder / companion.file.filename();
    }
    return artifact;
  }

  /// Runs `write` unless a later upload has already written `name`. It is told whether this is the run's first.
  void write_in_order(const std::string& name, std::int64_t number, const std::function<void(bool)>& write) {
    Slot* slot = nullptr;
    {
      const std::scoped_lock lock(slots_mutex_);
      slot = &slots_[name];
    }
    const std::scoped_lock lock(slot->mutex);
    if (slot->newest > number) return;
    write(slot->newest == 0);
    slot->newest = number;
  }

  void upload(const Artifact& artifact, std::int64_t number) {
    const std::string name = object(artifact.name);
    write_in_order(name, number, [&](bool is_first) {
      if (is_first && !artifact.is_growing && !run_.overwrites && !run_.resumes && store_->exists(name)) {
        throw Error(ExitCode::bad_recipe, store_->address_of(name),
                    ": exists already; continue that run with --resume, or replace it with save_overwrite=true");
      }
      for (const Artifact& shard : artifact.shards) store_->upload(shard.file, object(shard.name));
      store_->upload(artifact.file, name);
    });
    if (artifact.link_name.empty()) return;
    write_in_order(object(artifact.link_name), number, [&](bool /*is_first*/) {
      for (const Artifact& companion : artifact.companions) store_->upload(companion.file, object(companion.name));
      const auto last = store_->read_link(object(artifact.link_name));
      if (last && *last != name) store_->put_link(object(previous_link(artifact.link_name)), *last);
      store_->put_link(object(artifact.link_name), name);
    });
  }

  const ObjectStoreLogger& settings_;
  RunInfo run_;
  std::unique_ptr<ObjectStore> store_;
  ScratchFile staging_;
  std::mutex slots_mutex_;
  std::map<std::string, Slot> slots_;
  std::atomic<bool> has_failed_ = false;
  std::mutex uploads_mutex_;
  std::int64_t count_ = 0;
  std::deque<std::shared_future<void>> uploads_;  // Last, so that its destructor waits while the rest still exists.
};

}  // namespace

void ObjectStoreLogger::describe(Fields& f) {
  f.required("object_store_hparams", store, "The store.");
  f("object_name", object_name, "An object's name, around {artifact_name}.");
  f("num_concurrent_uploads", num_concurrent_uploads,
    "Files on their way at one time. Saving waits when there are more.", {.min = 1});
  f("max_retries", max_retries,
    "How often a request is repeated, after 1, 2, 4... and at most 60 seconds, before the run stops.", {.min = 0});
  f("upload_staging_folder", upload_staging_folder, "Where files wait for their upload. Default: the run's folder.");
  f("use_procs", use_procs, "No effect: uploads run on threads.");
  f.refuse({"should_log_artifact"},
           "names a Python function, which cannot run here; to upload no checkpoints, set save_artifact_name=None");
  f.refuse({"config_artifact_name"}, "is not needed: every checkpoint holds its recipe; remove this key");
}

void ObjectStoreLogger::resolve(Checker& check) {
  check.attempt("object_name", [&] { object_name_for(object_name, "run", "artifact"); });
  if (std::ranges::count(object_name.placeholders(), "artifact_name") != 1) {
    check.fail("object_name", "must hold {artifact_name} once; write it like backups/{artifact_name}");
  }
}

std::shared_ptr<Logger> ObjectStoreLogger::build(const RunInfo& run) const {
  return std::make_shared<Uploader>(*this, run);
}

}  // namespace trainctl
