#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

/// An array that lies in a file, or in memory that stands in for one.
struct ArrayView {
  std::string dtype;  ///< As safetensors names it.
  std::vector<std::int64_t> shape;
  bool is_fortran = false;  ///< Whether the first index changes fastest.
  bool is_big_endian = false;
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Whether the names say that it is a file of arrays, or a folder of npy files.
bool holds_arrays(const fs::path& path);

/// The array of one npy file.
ArrayView map_npy(const fs::path& path);

/// The named arrays of a safetensors or npz file, or the npy files of a folder. One npy file stands for its folder.
class ArrayFile {
 public:
  explicit ArrayFile(const fs::path& path);

  const std::vector<std::string>& names() const { return names_; }

  /// The name of the npy file that it was opened by; otherwise empty.
  const std::string& named_array() const { return named_array_; }

  /// Throws if there is none of that name.
  ArrayView array(const std::string& name) const;

 private:
  void list_folder(const fs::path& folder);

  fs::path path_;
  std::vector<std::string> names_;
  std::string named_array_;
  std::shared_ptr<const void> owner_;
  std::map<std::string, ArrayView> parsed_;
  std::map<std::string, std::string_view> zipped_;
  std::map<std::string, fs::path> files_;
};

}  // namespace trainctl
