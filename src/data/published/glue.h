#pragma once

#include "data/arrays/synthetic_settings.h"
#include "data/published/split_text.h"

namespace trainctl {

enum class GlueTask : std::uint8_t { cola, sst2, mrpc, rte, stsb, mnli, qnli, qqp };
template <>
inline constexpr std::array<std::string_view, 8> enum_names<GlueTask> = {"cola", "sst2", "mrpc", "rte",
                                                                         "stsb", "mnli", "qnli", "qqp"};

struct GlueData final : SplitText {
  static constexpr std::string_view key = "glue";
  static constexpr std::string_view summary =
      "A task of the GLUE benchmark: a class or a score for a sentence or a pair.";

  GlueTask task = GlueTask::sst2;
  std::int64_t max_seq_length = 256;
  std::int64_t num_workers = 8;
  std::int64_t max_network_retries = 10;
  std::optional<std::filesystem::path> datadir;
  SyntheticSettings synthetic;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::optional<std::filesystem::path> own_datadir() const override { return datadir; }
  bool reads_files() const override { return !synthetic.is_used; }
  DatasetPtr open(const Opening& opening) const override;
};

}  // namespace trainctl
