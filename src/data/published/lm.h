#pragma once

#include "data/arrays/synthetic_settings.h"
#include "data/published/split_text.h"

namespace trainctl {

struct LmData final : SplitText {
  static constexpr std::string_view key = "lm";
  static constexpr std::string_view summary =
      "Text that is tokenised already, in folders from Hugging Face's save_to_disk.";

  std::vector<std::filesystem::path> datadirs;
  bool use_masked_lm = false;
  double mlm_probability = 0.15;
  std::int64_t num_tokens = 0;
  double subsample_ratio = 1;
  std::int64_t seed = 5;
  std::int64_t max_seq_length = 1024;
  SyntheticSettings synthetic;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  bool reads_files() const override { return !synthetic.is_used; }
  DatasetPtr open(const Opening& opening) const override;

 private:
  std::int64_t rows_wanted(std::int64_t available, std::int64_t length) const;
};

}  // namespace trainctl
