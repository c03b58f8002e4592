#pragma once

#include "data/published/image_set.h"

namespace trainctl {

struct Digits final : ImageSet {
  static constexpr std::string_view key = "digits";
  static constexpr std::string_view summary =
      "UCI's 1,797 handwritten digits of 8 by 8 pixels, built in. Every fifth of each digit is the test split.";

  bool reads_files() const override { return false; }

 private:
  DataInfo published_info() const override;
  std::int64_t published_size(bool train) const override;
  DatasetPtr read(const std::filesystem::path& folder, bool train) const override;
};

}  // namespace trainctl
