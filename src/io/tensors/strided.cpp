#include "io/tensors/strided.h"

#include <algorithm>

namespace trainctl {

std::optional<StoredTensor> TensorCopier::copy(std::string_view block, const StridedLayout& layout) {
  constexpr std::size_t most_dimensions = 32;
  const auto& [dtype, shape, strides, offset] = layout;
  const std::size_t width = element_size(dtype);
  if (width == 0 || shape.size() != strides.size() || shape.size() > most_dimensions || offset < 0) return std::nullopt;
  auto extent = static_cast<double>(width);
  auto last = static_cast<double>(offset);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 || strides[axis] < 0 || strides[axis] > std::int64_t{1} << 48) return std::nullopt;
    extent *= std::max(1.0, static_cast<double>(shape[axis]));
    last += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
  }
  room_ -= extent;
  if (room_ < 0) return std::nullopt;
  StoredTensor tensor{dtype, shape};
  if (tensor.numel() == 0) return tensor;
  if ((last + 1) * static_cast<double>(width) > static_cast<double>(block.size())) return std::nullopt;

  // The trailing axes that lie in order are copied as one run.
  std::size_t outer = shape.size();
  std::int64_t run = 1;
  for (; outer > 0 && (strides[outer - 1] == run || shape[outer - 1] == 1); --outer) run *= shape[outer - 1];
  const std::string_view mapped = file_ ? file_->bytes() : "";
  if (outer == 0 && block.data() >= mapped.data() && block.data() < mapped.data() + mapped.size()) {
    tensor.bytes = {block.substr(static_cast<std::size_t>(offset) * width, static_cast<std::size_t>(extent)), file_};
    return tensor;
  }
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(extent));
  for (std::int64_t index = 0, runs = tensor.numel() / run; index < runs; ++index) {
    std::int64_t start = offset;
    std::int64_t rest = index;
    for (std::size_t axis = outer; axis-- > 0; rest /= shape[axis]) start += rest % shape[axis] * strides[axis];
    bytes += block.substr(static_cast<std::size_t>(start) * width, static_cast<std::size_t>(run) * width);
  }
  tensor.bytes = std::move(bytes);
  return tensor;
}

}  // namespace trainctl
