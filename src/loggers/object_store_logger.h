#pragma once

#include "loggers/logger_hparams.h"
#include "remote/object_store_hparams.h"

namespace trainctl {

struct ObjectStoreLogger final : LoggerHparams {
  static constexpr std::string_view key = "object_store";
  static constexpr std::string_view summary =
      "Uploads checkpoints in the background, and lets --resume continue from them on an empty disk.";

  Section<ObjectStoreHparams> store;
  NameTemplate object_name{"{artifact_name}"};
  std::int64_t num_concurrent_uploads = 4;
  std::int64_t max_retries = 8;
  std::optional<fs::path> upload_staging_folder;
  bool use_procs = true;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool keeps_artifacts() const override { return true; }
  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

}  // namespace trainctl
