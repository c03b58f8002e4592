#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

struct IdxArray {
  std::vector<std::int64_t> shape;
  std::string bytes;
};

/// Reads an array of unsigned bytes with `rank` dimensions in MNIST's IDX format, gzipped or not.
IdxArray read_idx(const fs::path& path, int rank);

}  // namespace trainctl
