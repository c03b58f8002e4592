#pragma once

#include "data/published/split_text.h"

namespace trainctl {

enum class GroupMethod : std::uint8_t { truncate, concat };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<GroupMethod> = {"truncate", "concat"};

struct C4Data final : SplitText {
  static constexpr std::string_view key = "c4";
  static constexpr std::string_view summary =
      "The English part of C4, a crawl of the web. Its shards are fetched and tokenised as they are reached.";

  std::int64_t num_samples = 1;
  std::int64_t max_seq_len = 1;
  GroupMethod group_method = GroupMethod::truncate;
  bool mlm = false;
  double mlm_probability = 0.15;
  std::int64_t shuffle_buffer_size = 10'000;
  std::int64_t seed = 5;
  std::optional<std::filesystem::path> datadir;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::optional<std::filesystem::path> own_datadir() const override { return datadir; }
  bool reads_files() const override { return true; }
  DatasetPtr open(const Opening& opening) const override;
};

}  // namespace trainctl
