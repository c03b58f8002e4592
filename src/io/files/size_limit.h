#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/files.h"

namespace trainctl {

/// The most bytes of a kind of input that is held in memory whole. docs/limits.md lists them.
struct SizeLimit {
  std::string_view kind;  ///< Such as "a JSON file".
  std::size_t mebibytes;
  std::string_view remedy = "check that it is the right file";

  std::size_t bytes() const { return mebibytes << 20U; }

  void require(std::size_t size, const std::string& place) const {
    if (size <= bytes()) return;
    throw Error(ExitCode::bad_data, place, ": ", kind, " may have at most ",
                with_commas(static_cast<std::int64_t>(mebibytes)), " MiB; ", remedy);
  }

  /// All that is left of a source whose size is not known, or not to be believed.
  std::string take(ByteSource& source, const std::string& place) const {
    std::string contents = source.take(bytes());
    require(contents.size() + source.take(1).size(), place);
    return contents;
  }

  std::string read(const fs::path& path) const {
    File file = File::to_read(path, ExitCode::bad_data);
    require(static_cast<std::size_t>(file.size()), path);
    return take(file, path);
  }
};

}  // namespace trainctl
