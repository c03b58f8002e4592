#pragma once

#include <optional>

#include "base/mapped_file.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

/// Where a tensor's elements lie in a block of memory, as PyTorch's files describe it. All counts are in elements.
struct StridedLayout {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::int64_t offset = 0;

  bool operator==(const StridedLayout&) const = default;
};

/// Copies tensors out of a file's blocks, in C order. Views can repeat elements, so it limits their total size.
class TensorCopier {
 public:
  explicit TensorCopier(std::size_t file_size) : room_((64 * static_cast<double>(file_size)) + 16e6) {}
  /// A tensor that lies in `file` in C order stays there.
  explicit TensorCopier(std::shared_ptr<const MappedFile> file) : TensorCopier(file->bytes().size()) {
    file_ = std::move(file);
  }

  /// Nothing if the layout does not fit the block.
  std::optional<StoredTensor> copy(std::string_view block, const StridedLayout& layout);

 private:
  double room_;
  std::shared_ptr<const MappedFile> file_;
};

}  // namespace trainctl
