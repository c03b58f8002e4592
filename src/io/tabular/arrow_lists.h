#pragma once

#include <memory>
#include <vector>

#include "base/files.h"

namespace trainctl {

/// Rows whose columns are lists of integers, from Arrow files that stay on disk. It may be read from several threads.
class ArrowLists {
 public:
  virtual ~ArrowLists() = default;

  virtual std::int64_t size() const = 0;
  /// The length of the longest list in the column that it was opened for.
  virtual std::int64_t longest() const = 0;
  /// Empty if the row's file has no such column.
  virtual std::vector<std::int64_t> list(std::int64_t row, const std::string& column) const = 0;
  /// Lets go of the memory that reading took.
  virtual void release() const = 0;
};

/// The files are in Arrow's stream format, as Hugging Face's `save_to_disk` writes them. Each must have `column`.
std::unique_ptr<ArrowLists> open_arrow_lists(const std::vector<fs::path>& files, const std::string& column);

}  // namespace trainctl
